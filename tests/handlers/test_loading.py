"""Plugins are reloaded on save, and one that cannot load harms nothing."""

import re
from pathlib import Path

import pytest

from droonga_py.model.errors import CatalogError
from droonga_py.node.check import check_catalog
from tests.handlers.plugged import errors, find, saved, start_plugged, write_plugin
from tests.nodes import eventually

PLUGIN = '''
    class Limit(droonga.Strict, frozen=True):
        most: int = 1

    @droonga.handler("version", route="any")
    def version(message, context, settings: Limit):
        """Says which version this is."""
        return [1, os.getpid()] if message.body else 1

    @droonga.adapter
    def tidy(event):
        pass
'''


def problems(node):
    return node.call("system.status")["problems"]


def test_a_save_is_loaded_and_a_broken_one_leaves_the_old_code(start_node, tmp_path):
    node = start_plugged(start_node, tmp_path, PLUGIN, "datasets: {logs: }")
    second = PLUGIN.replace("else 1", "else 2")
    saved(node, lambda: write_plugin(tmp_path, second))
    assert node.call("version") == 2

    for fault, cause in [("1 / 0", "mine.py, line 15"), ("os._exit(1)", "ended its process")]:
        saved(node, lambda fault=fault: write_plugin(tmp_path, f"{PLUGIN}    {fault}\n"))
        assert cause in problems(node)[0]
        assert node.call("version") == 2  # also in a worker that started after the save

    # Meanwhile other plugins, and the catalog, can still change.
    write_plugin(
        tmp_path, '@droonga.handler("new", route="any")\ndef new(m, c): return 3', "new.py"
    )
    node.catalog.write_text(node.catalog.read_text().replace("logs: ", "logs: , more: "))
    eventually(lambda: node.ask("new", dataset="more")["body"] == 3)

    write_plugin(tmp_path, PLUGIN)
    eventually(lambda: not problems(node))
    assert node.call("version") == 1
    assert node.call("version", {"pid": True})[1] != node.process.pid


def test_system_plugins_lists_what_each_adds(start_node, tmp_path):
    node = start_plugged(start_node, tmp_path, PLUGIN, "datasets: {logs: }")
    listed = node.call("system.plugins")["plugins"]
    assert [
        (one["kind"], one["name"], one["line"], one["about"], one["settings"])
        for one in listed
        if not one["builtin"]
    ] == [
        ("adapter", "tidy", 12, "", []),
        ("handler", "version", 7, "Says which version this is.", ["most"]),
    ]
    assert {"search", "update", "forward"} <= {one["name"] for one in listed if one["builtin"]}


HANDLE = "datasets: {a: }\nroutes:\n  - match: a\n    dataset: a\n    handle: "


@pytest.mark.parametrize(
    ("catalog", "line", "cause"),
    [
        ("datasets:\n  a:\n    adapters:\n      - tidi", 5, "did you mean 'tidy'"),
        ("datasets:\n  a:\n    adapters:\n      - tidy: {x: 1}", 5, "takes no settings"),
        ("settings:\n  version:\n    mots: 2", 4, "did you mean 'most'"),
        ("settings:\n  version:\n    most: many", 4, "a whole number"),
        ("settings:\n  vesrion: {}", 3, "did you mean 'version'"),
        (HANDLE + "{type: versoin, dataset: a}", 6, "did you mean 'version'"),
        (HANDLE + "{type: version, dataset: b}", 6, "no dataset 'b'"),
        (HANDLE + "{type: update, dataset: a}", 6, "missing the key `key`"),
        ("datasets:\n  a: {key: id, partition: {time: 1d}}", 3, "by its key alone"),
    ],
)
def test_an_unknown_name_or_setting_refuses_the_catalog(tmp_path, catalog, line, cause):
    write_plugin(tmp_path, PLUGIN)
    (tmp_path / "catalog.yaml").write_text(f"plugins: [.]\n{catalog}\n")
    with pytest.raises(CatalogError, match=f"line {line}: .*{cause}"):
        check_catalog(tmp_path / "catalog.yaml")


def test_a_handler_cannot_take_a_built_in_type(tmp_path):
    write_plugin(tmp_path, '@droonga.handler("search")\ndef search(message, context): pass')
    (tmp_path / "catalog.yaml").write_text("plugins: [.]")
    with pytest.raises(CatalogError, match=r"mine\.py.*'search' is built in"):
        check_catalog(tmp_path / "catalog.yaml")


def test_the_guides_handler_takes_the_guides_route(start_node, tmp_path):
    guide = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    source = re.findall(r"```python\n(.*?)```", guide, re.S)[0]
    catalog = re.findall(r"```yaml\nplugins: .*?\n(.*?)```", guide, re.S)[-1]
    node = start_plugged(start_node, tmp_path, source, catalog)
    with node.connect() as client:
        client.store("page.viewed", [[1, {"user": "u1"}]])
    assert not errors(node)
    assert find(node, "u1") == {"id": "u1", "visits": 1}
