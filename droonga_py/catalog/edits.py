"""The stored catalog rules: a save of the file applies only what changed in the file."""

from typing import Any

import msgspec

from droonga_py.catalog.schema import Catalog


def apply_edit(stored: Catalog, before: Catalog, after: Catalog) -> Catalog:
    """Named entries change one by one. Routes and plugins have an order, so change as wholes."""
    sections: dict[str, Any] = {}
    for section in Catalog.__struct_fields__:
        current, old, new = (getattr(catalog, section) for catalog in (stored, before, after))
        if isinstance(current, dict):
            kept = {
                name: entry for name, entry in current.items() if name in new or name not in old
            }
            sections[section] = kept | {n: e for n, e in new.items() if n not in old or old[n] != e}
        elif old != new:
            sections[section] = new
    return msgspec.structs.replace(stored, **sections)
