"""Reads JSON lines and JSON documents."""
