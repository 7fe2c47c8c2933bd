"""The vocabulary that every other folder shares: events, fields, messages and errors."""
