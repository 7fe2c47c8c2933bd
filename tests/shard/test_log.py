"""The log's format: what recovery makes of a file that is cut or damaged."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from droonga_py.model.errors import ShardUnavailable
from droonga_py.store import log
from droonga_py.store.sources import LogRange

LOG = 7
payloads = st.lists(st.binary(max_size=60) | st.just(b"\xc1DRL" * 9), min_size=2, max_size=5)


def write(path, contents, log_id=LOG):
    """The records, and where each ends."""
    records = [(log.Head(1, n, 5, [("a", 1)], None), c) for n, c in enumerate(contents)]
    return records, list(itertools.accumulate(log.append(log_id, path, 0, records)))


@given(payloads, st.data(), st.sampled_from([b"", b"\xee" * 99, b"\xee\xc1DRL\xff\xff\xff\xff"]))
def test_any_truncation_recovers_a_prefix(contents, data, rubbish):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        records, ends = write(path, contents)
        whole = path.read_bytes()
        torn = whole[: data.draw(st.integers(0, len(whole)))] + rubbish
        path.write_bytes(torn)
        kept = [end for end in ends if torn[:end] == whole[:end]]

        heads = [head for head, *_ in log.recover(LOG, path, is_last=True)]

        assert heads == [head for head, _ in records[: len(kept)]]
        assert path.stat().st_size == max(kept, default=0)
        assert list(log.read([LogRange(LOG, path, 0, path.stat().st_size)])) == records[: len(kept)]


@given(payloads, st.data(), st.booleans())
def test_any_damage_before_the_tail_is_raised_and_left_alone(contents, data, is_last):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        _, ends = write(path, contents)
        damaged = bytearray(path.read_bytes())
        position = data.draw(st.integers(0, ends[-2 if is_last else -1] - 1))
        damaged[position] ^= data.draw(st.integers(1, 255))
        path.write_bytes(damaged)

        with pytest.raises(ShardUnavailable, match="damaged"):
            list(log.recover(LOG, path, is_last=is_last))
        with pytest.raises(ShardUnavailable, match="damaged"):
            list(log.read([LogRange(LOG, path, 0, ends[-1])]))
        assert path.read_bytes() == damaged


def test_an_event_that_holds_another_logs_record_does_not_pass_for_one(tmp_path):
    write(tmp_path / "other", [b"inner"], log_id=8)
    path = tmp_path / "log"
    write(path, [b"first", (tmp_path / "other").read_bytes() + b"end"])
    path.write_bytes(path.read_bytes()[:-1])

    assert len(list(log.recover(LOG, path, is_last=True))) == 1
