"""From an expert spec to a policy."""
