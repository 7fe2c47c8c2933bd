"""A plugin that cannot be loaded is named, with its line."""

import pytest

from droonga_py.model.errors import CatalogError
from droonga_py.node.check import check_catalog

HEAD = "from droonga_py.plugin import *\n@hookimpl\n"
COMMAND = HEAD + "def droonga_commands():\n    return [Command(%s)]\n"
INPUT = """\
from droonga_py.plugin import *
class Settings(Strict, frozen=True):
    def __post_init__(self):
        {}["missing"]
@hookimpl
def droonga_inputs():
    return [Input("own", Settings, print)]
"""
FAULTS = {
    "syntax": ("x = 1\ndef broken(:\n", "at mine.py, line 2: SyntaxError"),
    "import": ("\nimport no_such_module\n", "at mine.py, line 2: ModuleNotFoundError"),
    "in a library": (
        "import json\ndef f():\n    json.loads('')\nf()\n",
        "at mine.py, line 3: JSON",
    ),
    "exit": ("raise SystemExit(1)\n", "at mine.py, line 1: SystemExit"),
    "misspelt hook": (HEAD + "def droonga_comands(): ...\n", "unknown hook 'droonga_comands'"),
    "wrong kind": (HEAD + "def droonga_commands(): return [1]\n", "must give Command objects"),
    "taken type": (COMMAND % "'add', Body, Role.READ, print", "already has the type 'add'"),
    "wrong body": (COMMAND % "'own', dict, Role.READ, print", "line 4: TypeError: a Command takes"),
    "wrong role": (COMMAND % "'own', Body, 'read', print", "line 4: TypeError: a Command takes"),
    "failing settings": (INPUT, "at mine.py, line 4: KeyError"),
}


@pytest.mark.parametrize(("source", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_plugin_refuses_the_catalog(tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    (tmp_path / "catalog.yaml").write_text("plugins: [mine.py]\ninputs: {a: {type: own}}\n")
    with pytest.raises(CatalogError) as refusal:
        check_catalog(tmp_path / "catalog.yaml")
    assert "mine.py" in str(refusal.value)
    assert cause in str(refusal.value)


def test_a_folder_may_hold_tests_helpers_and_hidden_files(tmp_path):
    for name in ("test_mine.py", "conftest.py", "_helper.py", ".#mine.py", "mine.py~", "notes.md"):
        (tmp_path / name).write_text("raise RuntimeError")
    (tmp_path / "catalog.yaml").write_text("plugins: [.]\n")
    assert check_catalog(tmp_path / "catalog.yaml").plugins == [str(tmp_path.resolve())]
