"""Other programs' formats, as episodes."""
