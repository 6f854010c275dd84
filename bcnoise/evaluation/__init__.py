"""From episodes to estimates and bounds, as plain data."""
