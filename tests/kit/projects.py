"""Runs pytest in a project such as a plugin's author has."""

import os
import subprocess
import sys
import textwrap

from tests.nodes import PATIENCE


def run_pytest(folder, files, **variables):
    for name, text in {"pytest.ini": "", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-p", "droonga_py.testing"]
    command += ["--basetemp", str(folder / "temp")]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    return done.stdout + done.stderr
