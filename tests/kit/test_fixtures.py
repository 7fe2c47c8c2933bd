"""The test kit, as seen from a project that uses it."""

import subprocess
import sys

from tests.kit.projects import run_pytest

PLUGIN = """
    import droonga_py as droonga

    @droonga.handler("visit.add", route="key")
    def add_visit(message, context):
        print("the plugin says hello")
        context.emit("add", dataset="visits", body={"records": [message.body]})
"""
CATALOG = """
    plugins: [mine]
    datasets: {users: {key: id}, visits: {}}
    inputs: {real: {type: only_in_production}}
"""


def test_the_projects_catalog_and_plugins_are_found(tmp_path):
    tests = """
        import pytest

        @pytest.mark.parametrize("key", ["ada", "grace"])
        def test_each_node_starts_empty(droonga_node, key):
            droonga_node.client.call("visit.add", {"key": key}, dataset="users")
            droonga_node.kill()
            droonga_node.start()
            assert droonga_node.records("visits") == [{"key": key}]
            droonga_node.client.emit("unrouted", "lost")
            assert [error["name"] for error in droonga_node.errors()] == ["NoRoute"]

        def test_arguments(start_droonga):
            catalog = {"datasets": {"users": {"key": "id"}, "visits": {}}}
            node = start_droonga(catalog, "mine/visits.py", {"DROONGA_ADMIN_TOKEN": "secret"})
            node.client.call("visit.add", {"key": 1}, dataset="users")
    """
    files = {"mine/visits.py": PLUGIN, "catalog.yaml": CATALOG, "test_it.py": tests}
    report = run_pytest(tmp_path, files, DROONGA_CATALOG="meant-for-another-node.yaml")
    assert "3 passed" in report, report


def test_a_failure_shows_what_the_node_said(tmp_path):
    tests = """
        import pytest

        def test_fails(droonga_node):
            droonga_node.client.call("visit.add", {"key": 1}, dataset="users")
            assert False

        @pytest.mark.droonga(catalog="datasets: {logs: {partitoin: {}}}")
        def test_cannot_start(droonga_node):
            pass
    """
    files = {"mine/visits.py": PLUGIN, "catalog.yaml": CATALOG, "test_it.py": tests}
    report = run_pytest(tmp_path, files)
    assert "1 failed, 1 error" in report, report
    assert "the plugin says hello" in report
    assert "did you mean 'partition'" in report


def test_loading_the_plugin_imports_nothing_else():
    program = """if True:
        import sys, pytest
        before = set(sys.modules)
        import droonga_py.testing
        assert sys.modules.keys() - before == {"droonga_py", "droonga_py.testing"}
    """
    subprocess.run([sys.executable, "-c", program], check=True)
