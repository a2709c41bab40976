"""The line cache: skips a line that was also in the source's last file, if its stored result is still current."""
