"""Scores pairs of records with Splink, which the extra `match` installs."""
