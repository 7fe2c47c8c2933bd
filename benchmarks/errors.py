"""The one error that ends a run."""


class BenchmarkError(Exception):
    """A system gave a wrong answer, refused a request or did not get there in time."""
