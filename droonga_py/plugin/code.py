"""The source of plugins, read once, so that every process runs the same version of it."""

import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import xxhash

from droonga_py.model.errors import PluginError

Code = dict[str, bytes]  # by the file's path


def read_code(paths: Iterable[str]) -> Code:
    try:
        return {
            str(file): file.read_bytes() for path in paths for file in _python_files(Path(path))
        }
    except OSError as error:
        raise PluginError(f"{error.filename}: {error.strerror}") from None


def _python_files(path: Path) -> list[Path]:
    if path.is_dir():
        # Tests can sit beside their plugins, and editors leave hidden files.
        skipped = ("_", ".", "test_", "conftest.")
        return sorted(file for file in path.glob("*.py") if not file.name.startswith(skipped))
    if path.suffix != ".py" or not path.exists():
        raise PluginError(f"{path} is neither a folder nor a Python file")
    return [path]


def run_module(file: str, source: bytes) -> ModuleType:
    name = f"droonga_plugin_{xxhash.xxh32_hexdigest(bytes(Path(file)))}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    # Compiled here, so that no __pycache__ appears in the users' folder.
    exec(compile(importlib.util.decode_source(source), file, "exec"), vars(module))
    return module
