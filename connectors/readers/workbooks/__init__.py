"""Reads xlsx, xls and ods workbooks, as rows of CSV."""
