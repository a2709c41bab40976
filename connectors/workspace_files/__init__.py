"""Reading and writing the workspace's own files: definitions, packs and the line cache."""
