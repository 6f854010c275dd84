"""This package stores episodes on disk, checks them, and imports them from other programs."""
