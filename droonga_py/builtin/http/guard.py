"""Keeps web pages from using a visitor's browser to reach the node."""

import socket
from urllib.parse import urlsplit

from starlette.requests import Request

from droonga_py.model.address import is_loopback, plain_host
from droonga_py.model.errors import Forbidden


def check_origin(request: Request, *, uses_tokens: bool, listen_host: str) -> None:
    host = request.headers.get("host", "").lower()
    origin = request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise Forbidden("requests from another site's pages are refused")
    if uses_tokens or not host:
        return
    # A name that somebody else controls can be pointed at this machine (DNS rebinding).
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    own = (
        plain_host(request.scope["server"][0]),
        listen_host.lower(),
        socket.gethostname().lower(),
    )
    if not is_loopback(name) and name not in own:
        raise Forbidden("without tokens, the Host must be this machine's own name or address")
