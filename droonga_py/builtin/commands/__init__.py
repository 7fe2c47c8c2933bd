"""The built-in types of message."""
