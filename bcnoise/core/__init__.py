"""What every part shares: spaces, episodes, noise, seeds, the Policy protocol, errors and files."""
