"""An adapter that hides who an address belongs to, and keeps its domain.

datasets:
  logs: {adapters: [{mask_emails: {fields: [message, email]}}]}
"""

import re

import droonga_py as droonga

MAILBOX = re.compile(r"(?<![\w.+-])[\w.+-]++(?=@[\w-]+\.)")


class Masking(droonga.Strict, frozen=True):
    fields: tuple[str, ...] = ("message",)


@droonga.adapter
def mask_emails(event: droonga.Event, settings: Masking) -> None:
    """Turns ann@shop.example into ***@shop.example."""
    for field in settings.fields:
        if isinstance(text := event.record.get(field), str):
            event.record[field] = MAILBOX.sub("***", text)
