"""Network addresses as users type them."""

import functools
import ipaddress
from typing import NamedTuple, Self


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `host:port` or `[v6]:port`."""
        host, _, port = text.strip().rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        if not host or (":" in host and not bracketed) or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{text!r} is not an address such as 127.0.0.1:24224 or [::1]:24224")
        return cls(host[1:-1] if bracketed else host, int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def plain_host(host: str) -> str:
    """An IPv4 peer of a dual-stack listener, under its IPv4 address."""
    return host.removeprefix("::ffff:") if "." in host else host


@functools.lru_cache(1024)  # asked for every message
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(plain_host(host)).is_loopback
    except ValueError:
        return host.lower() == "localhost"
