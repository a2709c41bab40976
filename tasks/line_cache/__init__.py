"""The line cache: a line that the source's last file had too is not mapped again, but says what it said there."""
