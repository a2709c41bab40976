"""Reads CSV and other delimited text. Workbooks also use `header` and `table` to read a sheet."""
