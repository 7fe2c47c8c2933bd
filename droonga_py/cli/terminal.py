"""Draws events and tables with rich, which is slow to import: load this for a terminal only.

Every string reaches rich as a `Text`, through `printable`, so nothing in an event is ever
read as markup or obeyed by the terminal.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from rich.bar import Bar
from rich.console import Console
from rich.table import Table
from rich.text import Text

from droonga_py.cli.output import printable

_MESSAGE_FIELDS = ("message", "msg", "log")
_LEVEL_STYLES = {
    **dict.fromkeys(["error", "critical", "fatal"], "red"),
    **dict.fromkeys(["warn", "warning"], "yellow"),
}
_NEEDS_NO_QUOTES = re.compile(r'[^\s"=]+')
_BAR_COLUMNS = 40

_console = Console()


def print_line(text: str, style: str = "") -> None:
    _console.print(Text(printable(text), style), soft_wrap=True)


def print_events(events: Iterable[dict[str, Any]], marked_id: str | None) -> None:
    """One line an event, left for the terminal to wrap, so that it can be copied whole."""
    for event in events:
        fields = dict(event["record"])
        line = Text()
        if marked_id is not None:
            line.append("> " if event["id"] == marked_id else "  ", "bold")
        line.append(f"{event['time'][:23]}Z ", "green")  # to the millisecond
        line.append(printable(event["tag"]), "blue")
        if key := next((k for k in _MESSAGE_FIELDS if isinstance(fields.get(k), str)), None):
            colour = _LEVEL_STYLES.get(str(fields.get("level")).lower(), "")
            line.append(f" {printable(fields.pop(key))}", f"bold {colour}")
        for path, value in _flattened(fields):
            line.append(f" {printable(path)}=", "cyan")
            line.append(printable(_field_text(value)))
        line.append(f" [{printable(event['id'])}]", "dim")
        _console.print(line, soft_wrap=True)


def print_rows(
    rows: Sequence[dict[str, Any]], groups: Sequence[str], values: Sequence[str], *, bars: bool
) -> None:
    """Show the result of a collect. The bars are of its first value."""
    columns = [[_group_text(name, row.get(name)) for row in rows] for name in groups]
    columns += [_figures([row.get(name) for row in rows]) for name in values]
    table = _table([*groups, *values], right=values)
    lengths = [_bar_length(row.get(values[0])) for row in rows]
    longest = max(lengths) or 1
    if bars:
        table.add_column(max_width=_BAR_COLUMNS)
    for cells, length in zip(zip(*columns, strict=True), lengths, strict=True):
        table.add_row(*_texts(cells), *([_bar(length / longest)] if bars else []))
    _console.print(table)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()
) -> None:
    table = _table(headers, right)
    for row in rows:
        table.add_row(*_texts(row))
    _console.print(table)


def _table(headers: Sequence[str], right: Collection[str]) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        justify_right = header in right
        # Folding keeps every character of a cell that is too wide; the default would cut it.
        table.add_column(
            Text(printable(header)), justify="right" if justify_right else "left", overflow="fold"
        )
    return table


def _texts(cells: Iterable[str]) -> list[Text]:
    return [Text(printable(cell)) for cell in cells]


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Fields under the dotted names that a query uses."""
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _field_text(value: object) -> str:
    if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _group_text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        return _field_text(value)
    return value.replace(".000000000Z", "Z") if name == "_time" else value


def _figures(column: Sequence[object]) -> list[str]:
    """Give a column's numbers the same decimals, so that they line up."""
    fractions = [abs(v) for v in column if isinstance(v, float) and not v.is_integer()]
    smallest = min(fractions, default=None)
    form = ",.0f" if smallest is None else ",.2f" if smallest >= 0.1 else ",.6g"

    def text(value: object) -> str:
        if isinstance(value, int) and smallest is None:
            return f"{value:,}"  # never through a float, which would round a large sum
        return format(value, form) if isinstance(value, int | float) else _field_text(value)

    return [text(value) for value in column]


def _bar_length(value: object) -> float:
    return max(value, 0) if isinstance(value, int | float) else 0


def _bar(share: float) -> Bar:
    # The least that is not nothing still gets a sliver.
    return Bar(1, 0, max(share, 0.01) if share else 0, color="cyan")
