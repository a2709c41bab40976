"""Reads CSV and other delimited text. A workbook's sheet also comes through `header` and `table`."""
