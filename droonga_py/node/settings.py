"""What is particular to one node. The catalog holds the rest."""

from dataclasses import dataclass
from pathlib import Path

from droonga_py.model.address import Address


@dataclass(frozen=True)
class Settings:
    catalog: Path | None
    data: Path
    name: str
    forward: Address
    http: Address
