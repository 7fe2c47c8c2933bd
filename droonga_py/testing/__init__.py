"""A pytest plugin whose fixtures run a real node with your plugins. See docs/client.md.

pytest imports this in every project of the environment, so it imports nothing else until asked.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from droonga_py.testing.node import LocalNode


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "droonga(catalog=None, plugins=None, env=None): what droonga_node runs"
    )


@pytest.fixture
def start_droonga(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Callable[..., LocalNode]]":
    """A function that starts a node, given `catalog`, `plugins` and `env`, for this test."""
    from droonga_py.testing.catalog import catalog_for_tests
    from droonga_py.testing.node import LocalNode

    with contextlib.ExitStack() as nodes:

        def start(catalog: Any = None, plugins: Any = None, env: Any = None) -> LocalNode:
            text = catalog_for_tests(request.config.rootpath, catalog, plugins)
            node = nodes.enter_context(LocalNode(tmp_path_factory.mktemp("droonga"), text, env))
            nodes.callback(lambda: print(node.log(), end=""))  # pytest shows it after a failure
            return node

        yield start


@pytest.fixture
def droonga_node(
    request: pytest.FixtureRequest, start_droonga: "Callable[..., LocalNode]"
) -> "LocalNode":
    """An empty node with the project's catalog.yaml and plugins, or those of the `droonga` mark."""
    mark = request.node.get_closest_marker("droonga")
    return start_droonga(*mark.args, **mark.kwargs) if mark else start_droonga()
