"""Processes that do whatever burns CPU, so that the node can keep serving."""
