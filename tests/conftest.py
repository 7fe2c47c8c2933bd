"""Fixtures that run real nodes, and the settings of property tests."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.nodes import Node

settings.register_profile(
    "thorough", max_examples=2000, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "quick",
    settings.get_profile("thorough"),
    max_examples=100,
    derandomize=True,
    database=None,
    phases=[
        Phase.explicit,
        Phase.generate,
    ],  # shrinking a failure that involves files takes minutes
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@contextlib.contextmanager
def _node_starter(tmp_path_factory):
    nodes = []

    def start(catalog=None, **options):
        node = Node(tmp_path_factory.mktemp("node"), catalog, **options)
        nodes.append(node)
        return node.start()

    try:
        yield start
    finally:
        for node in nodes:
            node.kill()
    for node in nodes:
        assert node.expects_tracebacks or "Traceback" not in node.log(), node.log()


@pytest.fixture
def start_node(tmp_path_factory):
    """Starts nodes, given a catalog's text or none, and kills them after the test."""
    with _node_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_shared_node(tmp_path_factory):
    """The same, for a node that a module's tests share."""
    with _node_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture
def node(start_node):
    return start_node()
