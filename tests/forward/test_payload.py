"""Cutting a payload into batches, with the limits shrunk."""

import itertools
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from droonga_py.forward import payload
from droonga_py.model.events import Batch
from tests.forward.wire import pack

LIMITS = {
    "EVENT_BYTES": 40,
    "KEPT_OF_OVERSIZED": 10,
    "BATCH_BYTES": 30,
    "BATCH_EVENTS": 4,
    "_STEP_BYTES": 4,
}


def outline(pieces):
    with mock.patch.multiple(payload, **LIMITS):
        cuts = list(payload.cut_batches("a", pieces, b"key"))
    return [
        (
            cut.receipt,
            list(map(bytes, cut.split())) if isinstance(cut, Batch) else [(cut.data, cut.size)],
        )
        for cut in cuts
    ]


@given(st.lists(st.integers(0, 60)), st.data())
def test_the_cuts_keep_every_entry_and_ignore_how_the_payload_arrives(sizes, data):
    entries = [pack([n, "x" * size] if size else n) for n, size in enumerate(sizes)]
    whole = b"".join(entries)
    ends = sorted(data.draw(st.lists(st.integers(0, len(whole)))))

    cuts = outline([whole])

    expected = [entry if len(entry) <= 40 else (entry[:10], len(entry)) for entry in entries]
    assert [entry for _, held in cuts for entry in held] == expected
    assert all(len(held) <= 4 for _, held in cuts)
    assert len({receipt for receipt, _ in cuts}) == len(cuts)
    assert outline(whole[a:b] for a, b in itertools.pairwise([0, *ends, len(whole)])) == cuts
