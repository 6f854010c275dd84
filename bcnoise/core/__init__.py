"""Every part shares these modules: spaces, episodes, noise, seeds, the Policy protocol, errors and files."""
