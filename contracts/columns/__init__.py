"""Untyped values, such as a file's cells and a template's variables: one at a time, and as whole columns."""
