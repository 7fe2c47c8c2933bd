"""Wires the parts into a running node."""
