"""Each run as the list of its stages. `tracked` holds the same runs as Prefect flows."""
