"""Takes events and messages from inputs, and leads them to shards and commands."""
