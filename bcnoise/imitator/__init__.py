"""This package holds what is learnt and what acts: encoders, heads, windows and the policy file."""
