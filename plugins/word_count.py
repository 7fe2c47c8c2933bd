"""Word count, an event at a time and a batch at a time.

{"map": "words", "reduce": "sum", "finalize": {"sort": "-value", "limit": 10}}
{"collect": "words_in_batch", "fields": ["message:text"], "reduce": "sum"}
"""

from collections.abc import Iterator
from typing import Any

import droonga_py as droonga


@droonga.function
def words(event: droonga.Event) -> Iterator[tuple[str, int]]:
    """Each word of the message, once."""
    if isinstance(message := event.record.get("message"), str):
        for word in message.split():
            yield word, 1


@droonga.function
def words_in_batch(batch: Any) -> Iterator[tuple[str, int]]:
    """Each word of the batch's messages, with its count."""
    import pyarrow.compute as pc  # here, so that only a worker that needs Arrow loads it

    counted = pc.utf8_split_whitespace(batch["message"]).flatten().value_counts()
    pairs = zip(
        counted.field("values").to_pylist(), counted.field("counts").to_pylist(), strict=True
    )
    return ((word, count) for word, count in pairs if word)
