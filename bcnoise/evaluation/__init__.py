"""Episodes in, typed results out. Nothing here runs an episode."""
