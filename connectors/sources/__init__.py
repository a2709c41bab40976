"""Finding and fetching a source's files, on this machine or on a server."""
