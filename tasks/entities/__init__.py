"""Entities: grouping linked identifiers into people and businesses, filling in their fields, and looking them up."""
