"""Runs the manual's examples, in order, on a terminal. In their output `...` is any text."""

import re
import shlex
from pathlib import Path

from tests.cli.shell import DROONGA, Shell, without_colours

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"
CATALOG = f"""
plugins: ["{MANUAL.parents[1] / "plugins" / "word_count.py"}"]
datasets: {{logs: {{}}}}
routes: [{{match: "**", dataset: logs}}]
"""
EXAMPLE = re.compile(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", re.MULTILINE)


def test_the_examples_give_what_the_manual_shows(tmp_path, start_node):
    shell = Shell(tmp_path, start_node(CATALOG))
    blocks = re.findall(r"```console\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    examples = EXAMPLE.findall("".join(blocks))
    assert len(examples) > 10
    for command, expected in examples:
        script = f'droonga() {{ {shlex.join(DROONGA)} "$@"; }}\n' + command.replace("\n> ", "\n")
        screen = shell.on_terminal(["sh", "-c", script])
        pattern = ".*".join(map(re.escape, settled(expected).split("...")))
        assert re.fullmatch(pattern, settled(screen), re.DOTALL), f"$ {command}{screen}"


def settled(screen):
    """The text that stays on the screen, less what depends on the machine's speed."""
    after_progress_bar = screen.rpartition("\x1b[2K")[2]
    text = re.sub(r" in [\d.]+ s", "", without_colours(after_progress_bar))
    return re.sub(r" +\n", "\n", text)
