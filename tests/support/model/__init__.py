"""A plain Python model of a warehouse, and random steps to take in both it and a real one."""
