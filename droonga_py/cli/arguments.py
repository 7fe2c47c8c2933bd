"""The argument parser, with the options and value types that commands share."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from droonga_py.cli.exits import BadInput
from droonga_py.model.address import Address

DEFAULT_FORWARD = Address("127.0.0.1", 24224)
DEFAULT_HTTP = Address("127.0.0.1", 10041)
DEFAULT_CATALOG = Path("catalog.yaml")

# argparse would read the negation `-debug` as `-d ebug`. A NUL in front, which no real
# argument can hold, hides the dash until the word has been recognised as a value.
_SHIELD = "\0"
_OPTION = re.compile(r"--.+|-[dhnv]|-n\d+")


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # a new option must not break a script that abbreviated an old one
        )
        self._takes_query = False
        self.register("type", None, _unshield)

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """Parse with options and words in any order. A query comes back as one string."""
        if not self._takes_query:
            return self.parse_intermixed_args(argv)
        args = self.parse_intermixed_args(list(_shield_dashes(argv)))
        args.query = " ".join(args.query)
        return args

    def error(self, message: str) -> NoReturn:
        raise BadInput(message.replace(_SHIELD, ""), f"See `{self.prog} --help`.")

    def add_setting(
        self, flag: str, metavar: str, kind: Callable[[str], object], default: object, about: str
    ) -> None:
        """Add an option that a DROONGA_* variable can set as well."""
        variable = f"DROONGA_{flag.removeprefix('--').upper()}"
        from_variable = os.environ.get(variable)

        def convert(text: str) -> object:
            try:
                return kind(_unshield(text))
            except ValueError as error:
                origin = f" (from {variable})" if text == from_variable else ""
                raise argparse.ArgumentTypeError(f"{error}{origin}") from None

        self.add_argument(
            flag,
            metavar=metavar,
            type=convert,
            default=from_variable or default,
            help=f"{about} (default: ${variable} or {default})",
        )

    def add_forward(self) -> None:
        self.add_setting(
            "--forward", "HOST:PORT", Address.parse, DEFAULT_FORWARD, "the node's forward port"
        )

    def add_http(self) -> None:
        self.add_setting("--http", "HOST:PORT", Address.parse, DEFAULT_HTTP, "the node's HTTP port")

    def add_catalog(self, metavar: str) -> None:
        found = DEFAULT_CATALOG if DEFAULT_CATALOG.exists() else None
        self.add_argument(
            "catalog",
            metavar=metavar,
            nargs="?",
            type=Path,
            default=os.environ.get("DROONGA_CATALOG") or found,
            help=f"default: $DROONGA_CATALOG, or ./{DEFAULT_CATALOG} if there is one",
        )

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="write JSON lines on a terminal too")

    def add_dataset(self) -> None:
        about = "default: logs, or else the only dataset"
        self.add_argument("-d", "--dataset", metavar="NAME", help=about)

    def add_request(self) -> None:
        about = "default: 30; an hour for functions and replays"
        self.add_argument("--timeout", metavar="SECONDS", type=seconds, help=about)
        self.add_http()
        self.add_json()

    def add_query(self, dataset: str | None = None) -> None:
        """Add which events, and from which node. Without a `dataset`, the user chooses one."""
        self._takes_query = True
        add = self.add_argument
        add("query", metavar="QUERY", nargs="*", help="default: every event")
        if dataset is None:
            self.add_dataset()
        self.set_defaults(dataset=dataset)
        add("--since", metavar="TIME", help="RFC 3339, epoch seconds, or an age such as 15m")
        add("--until", metavar="TIME", help="the same; events at this time are left out")
        self.add_request()


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of 0 or more")
    return int(text)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= 86_400:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds, above 0, up to a day")
    return value


def _shield_dashes(argv: Sequence[str]) -> Iterator[str]:
    options_ended = False
    for previous, word in zip(["", *argv], argv, strict=False):
        if word == "--" and not options_ended:
            options_ended = True
            continue
        sort_key = previous == "--sort" and not word.startswith("--")
        is_value = options_ended or sort_key or not _OPTION.fullmatch(word)
        yield _SHIELD + word if is_value and word.startswith("-") else word


def _unshield(text: str) -> str:
    return text.removeprefix(_SHIELD)
