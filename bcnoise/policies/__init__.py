"""What acts, and the policy file."""
