"""Runs plugins' code. Lives in worker processes, where a failure costs one call."""
