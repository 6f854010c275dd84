"""Fitting a network to labelled episodes."""
