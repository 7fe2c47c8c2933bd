"""Runs adapters on messages and on their replies."""

import time
from collections.abc import Sequence
from typing import Any

from droonga_py.model.errors import DroongaError
from droonga_py.model.values import pack
from droonga_py.plugin.work import Call, Form, Reply
from droonga_py.runtime.guard import TURN_SECONDS, failure_of, watched
from droonga_py.runtime.loaded import Loaded


def adapt_messages(
    loaded: Loaded, form: Form, subjects: Sequence[Call | Reply]
) -> list[tuple[str | None, bytes] | DroongaError]:
    """For each subject, or the first few: its dataset and its packed body, or the failure."""
    results: list[tuple[str | None, bytes] | DroongaError] = []
    deadline = time.monotonic() + TURN_SECONDS
    with watched() as watchdog:
        for subject in subjects:
            message = subject if isinstance(subject, Call) else subject.request
            result: Any = message.dataset, pack(subject.body)
            for adapter in loaded.message_adapters[form, message.type]:
                watchdog.step = object()
                try:
                    subject = _changed(subject, adapter.call(subject))
                    dataset = subject.dataset if isinstance(subject, Call) else None
                    result = dataset and str(dataset), pack(subject.body)
                except BaseException as error:
                    result = failure_of(adapter.work, error)
                    break
            watchdog.step = None
            results.append(result)
            if time.monotonic() > deadline:
                break
    return results


def _changed(subject: Any, result: Any) -> Any:
    if result is not None and type(result) is not type(subject):
        raise TypeError(f"it gave a {type(result).__name__}; change its argument, or return one")
    return result or subject
