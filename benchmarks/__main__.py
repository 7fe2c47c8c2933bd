"""The command line: choose the systems, run them in turn and print the tables."""

import argparse
import dataclasses
import json
import logging
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import extras, mapping, payloads
from benchmarks.cache import CHUNK_EVENTS, Prepared
from benchmarks.errors import BenchmarkError
from benchmarks.keyed import measure_keyed
from benchmarks.measure import measure
from benchmarks.report import Run, describe_machine, markdown
from benchmarks.systems.base import System
from benchmarks.systems.droonga import Droonga
from benchmarks.systems.groonga import Groonga
from benchmarks.systems.opensearch import OpenSearch
from droonga_py import DroongaError

_FORMATS: dict[str, payloads.Format] = {
    "droonga": payloads.packed_forward,
    "opensearch": payloads.opensearch_bulk,
    "groonga": payloads.groonga_load,
}

log = logging.getLogger("benchmarks")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure droonga-py, and beside it the peers that are given or on PATH.",
    )
    temp = Path(tempfile.gettempdir())
    add = parser.add_argument
    add("--events", type=int, default=5_000_000, help="default: %(default)s")
    add("--seed", type=int, default=1, help="default: %(default)s")
    add("--opensearch", type=Path, default=shutil.which("opensearch"), metavar="PATH",
        help="its folder or launcher")  # fmt: skip
    add("--groonga", type=Path, default=shutil.which("groonga"), metavar="PATH",
        help="its program")  # fmt: skip
    add("--only", nargs="+", choices=list(_FORMATS), help="measure these systems alone")
    add("--no-extras", action="store_true", help="skip droonga-py's other ways in and its CLI")
    add("--no-plugins", action="store_true", help="skip keyed records, adapters, handlers and map")
    add("--cache", type=Path, default=temp / "droonga-benchmarks", metavar="DIR",
        help="for prepared payloads, about 1.3 kB an event; default: %(default)s")  # fmt: skip
    add("--scratch", type=Path, default=temp, metavar="DIR",
        help="for the systems' data, on a real disk; default: %(default)s")  # fmt: skip
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    if options.events < CHUNK_EVENTS:
        parser.error(f"--events must be at least {CHUNK_EVENTS}")
    for peer in ("opensearch", "groonga"):
        if peer in (options.only or ()) and not getattr(options, peer):
            parser.error(f"{peer} is not on PATH: give --{peer}")
    return options


def choose_systems(options: argparse.Namespace) -> dict[str, Callable[[Path], System]]:
    systems: dict[str, Callable[[Path], System]] = {"droonga": Droonga}
    if options.opensearch:
        systems["opensearch"] = partial(OpenSearch, install=options.opensearch)
    if options.groonga:
        systems["groonga"] = partial(Groonga, program=options.groonga)
    return {name: make for name, make in systems.items() if name in (options.only or systems)}


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="droonga-benchmark-", dir=parent) as name:
        yield Path(name).resolve()


def run_all(options: argparse.Namespace) -> Run:
    systems = choose_systems(options)
    workload = (options.cache, options.events, options.seed)
    prepared = Prepared(*workload, [_FORMATS[name] for name in systems])
    new_folder = partial(temporary_folder, options.scratch)
    run = Run(options.events, options.seed, describe_machine(), [])
    for name, make in systems.items():
        with new_folder() as folder:
            system = make(folder)
            log.info("%s", system.name)
            time_map = partial(mapping.in_store, system, prepared.answers, run.maps)
            then = None if options.no_plugins else time_map
            run.systems.append(measure(system, prepared, _FORMATS[name], then))
            if isinstance(system, Droonga):
                shell_search = not options.no_extras
                run.extras = extras.restart(system, prepared.answers, shell_search=shell_search)
                if not options.no_extras:
                    run.extras.ingest = extras.other_ways_in(new_folder, *workload)
    if "droonga" in systems and not options.no_plugins:
        file = prepared.json_lines_file()
        run.maps["a plain loop over JSON lines"] = mapping.in_plain_python(file, prepared.answers)
        run.adapters = extras.through_adapters(new_folder, *workload)
        with new_folder() as folder:
            run.keyed = measure_keyed(folder, options.events, options.seed)
    return run


def main() -> None:
    options = parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # Unwind as on Ctrl-C, so that no server or data folder is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run = run_all(options)
    except (BenchmarkError, DroongaError, OSError) as error:
        sys.exit(f"benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit("benchmark interrupted")
    print(markdown(run))
    if options.json:
        options.json.write_text(json.dumps(dataclasses.asdict(run), indent=2) + "\n")


if __name__ == "__main__":
    main()
