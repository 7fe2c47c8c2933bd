"""Events as Arrow columns, in memory and in segments. Runs in worker processes only."""
