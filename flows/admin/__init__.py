"""The commands that set up, change and look at a workspace without loading a file."""
