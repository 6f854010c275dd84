"""Every option is declared here once, and flags, files and stored runs are merged into settings."""
