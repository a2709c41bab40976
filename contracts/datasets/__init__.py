"""What follows from one dataset's definition: its allowed changes, read contracts, digests and envelopes."""
