"""The files of a workspace: their models, and loading them with every problem reported at once."""
