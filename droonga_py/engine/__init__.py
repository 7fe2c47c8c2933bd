"""Answers queries from stored columns. Runs in worker processes only."""
