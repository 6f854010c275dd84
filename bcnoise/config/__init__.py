"""Every option once, and how flags, files and stored runs merge."""
