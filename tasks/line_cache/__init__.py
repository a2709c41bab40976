"""A line that the source's last file had too, word for word, is not mapped again if what it made still stands."""
