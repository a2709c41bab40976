"""A pack's files: reading them from a folder or an archive, writing an archive, and staging a change."""
