"""The adapters that a catalog can name without any code. docs/adapters.md describes them."""
