"""The catalog that a node under test gets."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from yaml.representer import SafeRepresenter

_DEFAULT = "{datasets: {logs: {partition: {time: 1d}}}, routes: [{match: '**', dataset: logs}]}"
_OUTSIDE = ("inputs", "outputs")  # a real catalog's would take real ports and reach real servers

Place = str | os.PathLike[str]


def catalog_for_tests(
    root: Path,
    catalog: str | Mapping[str, Any] | Path | None,
    plugins: Place | Iterable[Place] | None,
) -> str:
    """`catalog` is YAML, a dict or a file; paths are relative to `root`, or to that file."""
    if catalog is None and (root / "catalog.yaml").exists():
        catalog = root / "catalog.yaml"
    if isinstance(catalog, Path):
        file = root / catalog
        text, home = file.read_text("utf-8"), file.parent
    else:
        given = yaml.safe_dump(dict(catalog)) if isinstance(catalog, Mapping) else catalog
        text, home = given or _DEFAULT, root

    # Edited as a tree of YAML nodes, so that each value keeps the spelling that the node checks.
    tree = yaml.compose(text)
    if not isinstance(tree, yaml.MappingNode):
        raise ValueError(f"a catalog is YAML, a dict or a Path, and not {text[:100]!r}")
    named = [value for key, value in tree.value if key.value == "plugins"]
    if plugins is not None:
        places = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        paths = [root / place for place in places]
    elif named:
        paths = [home / place for place in yaml.safe_load(yaml.serialize(named[0])) or ()]
    else:
        paths = [root / "plugins"] if (root / "plugins").is_dir() else []
    left_out = ("plugins", *(_OUTSIDE if isinstance(catalog, Path) else ()))
    tree.value = [pair for pair in tree.value if pair[0].value not in left_out]
    tree.value += SafeRepresenter().represent_data({"plugins": list(map(str, paths))}).value
    return str(yaml.serialize(tree))
