"""Reads Parquet files, as rows of JSON."""
