"""Showing what is stored: a record's history, and rejected rows."""
