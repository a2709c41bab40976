"""Mappings compiled and ready to run: their templates, renderers and identifiers."""
