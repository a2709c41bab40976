"""Loads a workspace's definitions, and has the checks and outputs that need all of them together."""
