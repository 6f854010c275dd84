"""These checks take too long for `make test`. `make experiments` runs them, and so does CI."""
