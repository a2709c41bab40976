"""Read contracts, which freeze a dataset's fields and key for its readers: publishing one, and reading through it."""
