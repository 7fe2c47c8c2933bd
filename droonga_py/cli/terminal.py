"""Draws events and tables with rich, which is slow to import: load this for a terminal only.

Every string reaches rich as a `Text`, through `printable`, so nothing in an event is ever
read as markup or obeyed by the terminal.
"""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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


def print_events(
    events: Iterable[dict[str, Any]],
    marked_id: str | None,
    message_fields: Sequence[str] = _MESSAGE_FIELDS,
) -> None:
    """One line an event, left for the terminal to wrap, so that it can be copied whole."""
    for event in events:
        fields = dict(event["record"])
        snippets = {snippet["field"]: snippet for snippet in event.get("snippets", ())}
        line = Text()
        if marked_id is not None:
            line.append("> " if event["id"] == marked_id else "  ", "bold")
        line.append(f"{event['time'][:23]}Z ", "green")  # to the millisecond
        line.append(printable(event["tag"]), "blue")
        if key := next((k for k in message_fields if isinstance(fields.get(k), str)), None):
            colour = _LEVEL_STYLES.get(str(fields.get("level")).lower(), "")
            line.append(" ")
            line.append(_marked(fields.pop(key), snippets.get(key), f"bold {colour}"))
        for path, value in _flattened(fields):
            line.append(f" {printable(path)}=", "cyan")
            line.append(_marked(_field_text(value), snippets.get(path), quoted=True))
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


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None, str], None]]:
    """On standard error. Gives a function to call with the work done, the total and a label."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=None)
        yield lambda done, total, label: progress.update(
            task, completed=done, total=total, description=label
        )


def _marked(
    whole: str, snippet: dict[str, Any] | None, style: str = "", *, quoted: bool = False
) -> Text:
    """The part of a field in which the query's words were found, or else all of it."""
    if snippet is None:
        return Text(printable(whole), style)
    text, shown, position = snippet["text"], Text(style=style), 0
    quote = '"' if quoted and not _NEEDS_NO_QUOTES.fullmatch(text) else ""
    shown.append(quote + ("..." if snippet["start"] else ""))
    for start, end in snippet["marks"]:  # piece by piece, since escaping moves the offsets
        shown.append(printable(text[position:start]))
        shown.append(printable(text[start:end]), "reverse")
        position = end
    shown.append(printable(text[position:]) + quote)
    return shown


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
