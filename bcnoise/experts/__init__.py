"""This part turns a spec or a Python object into a checked policy."""
