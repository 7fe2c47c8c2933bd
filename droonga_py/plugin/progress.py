"""How far a long message has come, for `system.status`."""

import msgspec


class Progress(msgspec.Struct, eq=False):
    id: str | int | None
    type: str
    dataset: str | None
    done: int = 0
    total: int = 0
