"""Run a node until SIGTERM or Ctrl-C. Port 0 picks a free port."""

import argparse
import logging
import socket
import time
from pathlib import Path

from droonga_py.cli.arguments import Parser
from droonga_py.cli.exits import BadInput, Exit, NodeFailed
from droonga_py.model.errors import CatalogError, DroongaError


def configure(parser: Parser) -> None:
    parser.add_catalog("CATALOG")
    parser.add_setting("--data", "DIR", Path, "./data", "where the node keeps its events")
    parser.add_setting("--node", "NAME", str, socket.gethostname(), "the node's name")
    parser.add_forward()
    parser.add_http()


def run(args: argparse.Namespace) -> Exit:
    # Imported here so that --help and a usage error need not wait for the whole node.
    from droonga_py.node.run import serve
    from droonga_py.node.settings import Settings

    _log_to_stderr()
    settings = Settings(
        catalog=args.catalog, data=args.data, name=args.node, forward=args.forward, http=args.http
    )
    try:
        serve(settings)
    except CatalogError as error:
        raise BadInput(str(error)) from None
    except DroongaError as error:
        raise NodeFailed(str(error)) from None
    return Exit.OK


def _log_to_stderr() -> None:
    formatter = logging.Formatter(
        "%(asctime)s.%(msecs)03dZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"
    )
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.getLogger().addHandler(handler)  # libraries' warnings get the same form
    logging.getLogger("droonga_py").setLevel(logging.INFO)
