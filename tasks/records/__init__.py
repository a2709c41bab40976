"""The rules for records: which row wins, what is removed, and how children follow their parents."""
