"""The tests have a folder for each part of the package. The modules in `support` are imported by their bare names."""
