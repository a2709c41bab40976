"""Finds entities that are probably one but share no identifier, and applies what a steward decides about them."""
