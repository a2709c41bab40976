"""The stages of a load, one file each. The subfolders hold their helpers, and the work behind other commands."""
