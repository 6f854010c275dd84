"""Evaluation turns episodes into typed results. Nothing here runs an episode."""
