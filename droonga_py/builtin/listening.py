"""Listening sockets, for the inputs that have them."""

import socket

from droonga_py.catalog.schema import Fault
from droonga_py.model.address import Address
from droonga_py.model.errors import StartupError
from droonga_py.plugin import Strict

BACKLOG = 1024


class Listen(Strict, frozen=True):
    listen: str

    def __post_init__(self) -> None:
        try:
            Address.parse(self.listen)
        except ValueError as error:
            raise Fault("listen", error) from None

    def bind(self) -> socket.socket:
        """`[::]` takes IPv4 clients too."""
        host, port = Address.parse(self.listen)
        try:
            return socket.create_server(
                (host, port),
                family=socket.AF_INET6 if ":" in host else socket.AF_INET,
                backlog=BACKLOG,
                dualstack_ipv6=host == "::",
            )
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise StartupError(f"cannot listen on {self.listen}: {cause}") from None


def address_of(bound: socket.socket) -> Address:
    return Address(*bound.getsockname()[:2])
