"""`init --from`: guessing definitions from a sample file."""
