"""The checks on a whole file, which may refuse it or give a warning."""
