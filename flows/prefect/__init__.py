"""Running under Prefect: finding its server, serving deployments, and what a run shows there."""
