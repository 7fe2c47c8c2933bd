"""The wheel does the main job outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fluent.sender import FluentSender

from tests.nodes import eventually

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_wheel_takes_events_and_answers(start_node, tmp_path):
    pip, site = (sys.executable, "-m", "pip", "--disable-pip-version-check"), tmp_path / "site"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    run(*pip, "install", "--no-deps", "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    assert (site / "droonga_py/py.typed").exists()

    # The dependencies come from this environment, and the package from the wheel alone.
    own = {"PYTHONPATH": str(site)}
    env = {name: value for name, value in os.environ.items() if "DROONGA_" not in name} | own
    where = "import droonga_py; print(*droonga_py.__path__)"
    assert run(sys.executable, "-c", where, cwd=tmp_path, env=env) == f"{site}/droonga_py\n"

    node = start_node(env=own)
    with FluentSender("shop", *node.forward) as sender:
        for service, message in [("cart", "Timeout talking to db"), ("cart", "ok"), ("auth", "ok")]:
            assert sender.emit("web", {"service": service, "message": message})
    eventually(lambda: node.count() == 3)
    node.call("system.flush")  # sealing needs modules that nothing else imports

    def droonga(*arguments):
        command = (site / "bin/droonga", *arguments, "--http", str(node.http))
        return list(map(json.loads, run(*command, cwd=tmp_path, env=env).splitlines()))

    (found,) = droonga("search", "timeout")
    assert (found["tag"], found["record"]["message"]) == ("shop.web", "Timeout talking to db")
    rows = droonga("collect", "--by", "service")
    assert {row["service"]: row["count"] for row in rows} == {"cart": 2, "auth": 1}
    assert node.stop() == 0
