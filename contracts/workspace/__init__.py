"""A workspace's definitions as a whole: loading them, and what follows from all of them together."""
