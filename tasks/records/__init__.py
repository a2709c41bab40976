"""The rules for records: their outcomes, repeated keys, relations, and rows that have children."""
