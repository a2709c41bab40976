"""Untyped values, one at a time and a column at a time, as rows and templates hold them."""
