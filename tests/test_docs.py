"""Runs the examples of the README and the manual. Two pages have tests of their own.

On a page, a JSON block with a `type` is a request, and one without is part of the last reply.
"""

import json
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from droonga_py.plugin import hooks
from tests.nodes import PATIENCE, eventually

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLUGIN = re.compile(r"^@(droonga\.|hookimpl|adapter|function)", re.MULTILINE)
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TESTED_ELSEWHERE = ("command-line", "client")
WITH_EXAMPLES = [p for p in PAGES if BLOCK.search(p.read_text()) and p.stem not in TESTED_ELSEWHERE]


def holds(actual, expected):
    if isinstance(expected, dict):
        return all(key in actual and holds(actual[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == expected


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


class Reader:
    """Somebody who follows a page from top to bottom."""

    def __init__(self, node):
        self.node = node
        self.reply = None

    def localized(self, text):
        text = text.replace("24224", str(self.node.forward.port))
        text = text.replace("10041", str(self.node.http.port))
        return re.sub("2422[56]", lambda _: free_port(), text)

    def run(self, command):
        env = {"DROONGA_HTTP": str(self.node.http), "DROONGA_FORWARD": str(self.node.forward)}
        env["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        done = subprocess.run(
            command, cwd=self.node.folder, env=env, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, text):
        value = json.loads(text)
        if "type" in value and "statusCode" not in value:
            self.reply = self.node.request("POST", "/messages", text)[1]
        else:
            assert holds(self.reply, value), self.reply

    def yaml(self, text):
        applied = self.node.log().count("applied")
        self.node.catalog.write_text(text)
        eventually(lambda: self.node.log().count("applied") > applied or "stays" in self.node.log())
        assert self.node.call("system.status")["problems"] == []

    def python(self, text):
        if not PLUGIN.search(text):
            before = self.node.count()
            self.run([sys.executable, "-c", text])
            eventually(lambda: self.node.count() > before)

    def console(self, text):
        for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            pattern = ".*".join(map(re.escape, expected.strip().split("...")))
            output = self.run(shlex.split(command)).strip()
            assert re.fullmatch(pattern, output, re.DOTALL), output

    def sh(self, text):
        """Installing and starting, which tests/test_packaging.py covers."""
        for target in re.findall(r"^make (\w+)", text, re.MULTILINE):
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, start_node, tmp_path):
    blocks = BLOCK.findall(page.read_text())
    plugins = tmp_path / "plugins"
    plugins.mkdir()
    for number, (language, text) in enumerate(blocks):
        if language == "python" and PLUGIN.search(text):
            (plugins / f"example{number}.py").write_text(text)
    catalog = (ROOT / "catalog.yaml").read_text()
    reader = Reader(start_node(catalog.replace("[plugins]", f"[{plugins}]")))
    for language, text in blocks:
        getattr(reader, language)(reader.localized(text).replace("[plugins]", f"[{plugins}]"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_manual_lists_every_hook():
    listed = re.findall(r"^\| `(droonga_\w+)\(\)`", (ROOT / "docs/hooks.md").read_text(), re.M)
    assert sorted(listed) == sorted(name for name in vars(hooks) if name.startswith("droonga_"))
