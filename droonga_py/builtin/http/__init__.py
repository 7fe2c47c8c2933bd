"""The HTTP input."""
