"""Reads catalog.yaml, and says on which line a fault is."""

import re
from pathlib import Path
from typing import Any

import yaml

from droonga_py.catalog.checking import Checker, Place
from droonga_py.catalog.schema import Catalog, Route
from droonga_py.model.errors import CatalogError
from droonga_py.model.limits import MIB

_MAX_BYTES = 4 * MIB
_MAX_VALUES = 200_000  # aliases can multiply a small file
_MAX_DEPTH = 32
_NO_BREAK_SPACE = re.compile("\N{NO-BREAK SPACE}".encode())


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise CatalogError(f"{path}: {error.strerror}") from None
    if len(content) > _MAX_BYTES:
        raise CatalogError(f"{path}: the file is larger than {_MAX_BYTES // MIB} MiB")
    return content


class CatalogFile(Checker):
    """One version of the file. Constructing it raises a CatalogError unless it is sound."""

    def __init__(self, path: Path, content: bytes) -> None:
        super().__init__(str(path))
        self.lines[()] = 1
        self._text_left = 2 * _MAX_BYTES
        try:
            self.catalog = self._catalog(self._document(content))
        except CatalogError as error:
            # Text copied from a web page looks right, and YAML sees no space there.
            if found := _NO_BREAK_SPACE.search(content):
                line = content.count(b"\n", 0, found.end()) + 1
                raise CatalogError(f"{error}; line {line} holds a no-break space") from None
            raise

    def _catalog(self, document: Any) -> Catalog:
        if not document:
            self.refuse((), "the file is empty; it needs datasets and routes")
        # Datasets and routes go first and singly, so that a fault is placed inside one of them.
        if isinstance(document, dict) and isinstance(document.get("datasets"), dict):
            for name, entry in document["datasets"].items():
                document["datasets"][name] = self.dataset(name, entry)
        if isinstance(document, dict) and isinstance(document.get("routes"), list):
            routes = enumerate(document["routes"])
            document["routes"] = [self.convert(entry, Route, ("routes", n)) for n, entry in routes]
        return self.convert(document, Catalog, ())

    def _document(self, content: bytes) -> Any:
        try:
            root = yaml.compose(content, yaml.SafeLoader)
            return None if root is None else self._value(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            context = error.context
            if context and error.context_mark and error.context_mark.line + 1 != line:
                # A bracket or a quote that is left open is noticed on some later line.
                if context.startswith(("while scanning", "while parsing a flow")):
                    line = error.context_mark.line + 1
                else:
                    context += f" from line {error.context_mark.line + 1}"
            problem = ", ".join(filter(None, (context, error.problem)))
            if "alias" in problem or "<scalar>" in problem:
                problem += "; put a pattern that starts with * or { in quotes"
            elif r"'\t'" in problem:
                problem += "; indent with spaces, not tabs"
            raise CatalogError(f"{self.origin}, line {line}: {problem}") from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise CatalogError(
                f"{self.origin}, line {line}: not UTF-8 text: {error.reason}"
            ) from None
        except RecursionError:
            self.refuse((), "the file is nested too deep")

    def _value(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        self._text_left -= len(node.value)
        if len(self.lines) > _MAX_VALUES or len(place) > _MAX_DEPTH or self._text_left < 0:
            self.refuse(place[:2], "the file holds too many values, or an alias holds itself")
        if node.tag.startswith("!"):
            self.refuse(place, f"YAML tags such as {node.tag} are not supported")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, n)) for n, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            # Scalars stay text until the schema asks for a type, so `hash: no` is a name.
            return None if node.tag.endswith(":null") else node.value
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.refuse(place, "a key must be a name; put a value with braces in quotes")
            inner = (*place, key.value)
            self.lines[inner] = key.start_mark.line + 1
            self._text_left -= len(key.value)
            if key.value in own:
                self.refuse(inner, "this key is repeated")
            own[key.value] = self._value(item, inner)
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                self.refuse((*place, "<<"), "only keys and values can be merged")
            own |= {key: value for key, value in base.items() if key not in own}
        return own
