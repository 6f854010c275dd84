"""Making environments, and stepping blocks of them."""
