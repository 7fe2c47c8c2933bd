"""The stores under test. Each module says how its store is set up, and why."""
