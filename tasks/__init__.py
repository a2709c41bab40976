"""The stages of a load, each a function from frames to frames, and the work behind the other commands."""
