"""`keep` and `drop`: a query decides, and means what it means in a search."""

import functools
from itertools import compress
from operator import not_

from droonga_py import Event, Strict, adapter
from droonga_py.catalog.schema import Dataset, Fault
from droonga_py.model.errors import InvalidQuery
from droonga_py.query.parser import parse_query

_parsed = functools.lru_cache(256)(parse_query)


class Filter(Strict, frozen=True):
    query: str

    def __post_init__(self) -> None:
        if not self.query.strip():
            raise Fault("query", "it is empty; write * to mean every event")
        try:
            query = parse_query(self.query, ())
            if self.query.count("/") > 1:  # only Arrow can check a regular expression
                from droonga_py.engine.matching import check_patterns

                check_patterns(query)
        except InvalidQuery as error:
            raise Fault("query", error) from None


@adapter(many=True)
def keep(events: list[Event], settings: Filter, dataset: Dataset) -> list[Event]:
    return list(compress(events, _matches(events, settings, dataset)))


@adapter(many=True)
def drop(events: list[Event], settings: Filter, dataset: Dataset) -> list[Event]:
    return list(compress(events, map(not_, _matches(events, settings, dataset))))


def _matches(events: list[Event], settings: Filter, dataset: Dataset) -> list[bool]:
    from droonga_py.runtime.arrow_matching import matches  # the node itself must not load Arrow

    return matches(events, _parsed(settings.query, dataset.text), dataset.text)
