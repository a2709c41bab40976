"""Erasure: `find` all that is stored of a subject, `purge` it, and keep `fingerprints` to filter its `later_rows`."""
