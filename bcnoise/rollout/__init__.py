"""The one loop, its workers, and the checks of an environment and an expert."""
