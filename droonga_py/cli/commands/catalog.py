"""Check a catalog file as a node would read it, without a node."""

import argparse

from droonga_py.cli.arguments import DEFAULT_CATALOG, Parser
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import counted, for_people, printable, write_json
from droonga_py.model.errors import CatalogError


def configure(parser: Parser) -> None:
    parser.add_argument("action", choices=["check"])
    parser.add_catalog("FILE")
    parser.add_json()


def run(args: argparse.Namespace) -> Exit:
    from droonga_py.node.check import check_catalog  # slow to import, and --help needs none of it

    if args.catalog is None:
        raise BadInput(f"there is no {DEFAULT_CATALOG} here", "Name the file to check.")
    try:
        catalog = check_catalog(args.catalog)
    except CatalogError as error:
        raise BadInput(str(error)) from None
    names, routes = list(catalog.datasets), len(catalog.routes)
    if for_people(args.json):
        datasets = counted(len(names), "dataset") + (f" ({', '.join(names)})" if names else "")
        print(printable(f"{args.catalog} is valid: {datasets}, {counted(routes, 'route')}"))
    else:
        write_json([{"file": str(args.catalog), "datasets": names, "routes": routes}])
    return Exit.OK
