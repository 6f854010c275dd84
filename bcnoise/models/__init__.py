"""The torch modules that are trained, and their loss."""
