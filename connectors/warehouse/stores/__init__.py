"""A store for each kind of thing that the warehouse keeps. Each owns its SQL and its invariants."""
