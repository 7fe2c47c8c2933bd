"""Runs the examples of the client's page, in order. One that begins with a path is a file."""

import re
import subprocess
import sys

from tests.kit.projects import run_pytest
from tests.nodes import PATIENCE
from tests.test_docs import BLOCK, ROOT


def test_the_examples_run(start_node, tmp_path):
    (_, catalog), *blocks = BLOCK.findall((ROOT / "docs/client.md").read_text())
    node, files = start_node(catalog), {}
    for _, code in blocks:
        if path := re.match(r"# (\S+\.py)\n", code):
            files[path[1]] = code
        else:
            program = code.replace("127.0.0.1:24224", str(node.forward))
            subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
    assert node.count("stock item:7 env:prod level:warning") == 1
    assert "1 passed" in (report := run_pytest(tmp_path, files)), report
