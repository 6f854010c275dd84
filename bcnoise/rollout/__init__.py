"""The one loop that turns policies and seeds into episodes or frames."""
