"""This package holds the mathematics of Maran, Metelli and Restelli (2023), tighter bounds, and trial statistics."""
