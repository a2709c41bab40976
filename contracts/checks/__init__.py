"""Finds the mistakes in definitions that can be detected without loading a row."""
