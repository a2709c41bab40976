"""Finds the mistakes in definitions that show without loading a row."""
