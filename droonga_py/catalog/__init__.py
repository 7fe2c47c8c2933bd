"""The catalog: its schema, its file and its routes."""
