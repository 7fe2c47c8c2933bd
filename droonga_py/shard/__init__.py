"""Shards at work: ordering and syncing writes, sealing, merging and placement."""
