"""Episodes on disk, and from other programs."""
