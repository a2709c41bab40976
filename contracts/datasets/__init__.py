"""Logic for one dataset's definition: its allowed changes, read contracts, row digests and webhook messages."""
