"""The importers read other programs' formats as episodes, and `formats.py` has the table that names them all."""
