"""Made-up logs for the demo: six hours of a shop whose payments had a bad half hour."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

_EVENTS = 20_000
_SPAN = timedelta(hours=6)
_TROUBLE = (0.55, 0.68)  # as shares of the span
_USUAL_LATENCY_MS = {"gateway": 8, "catalog": 25, "cart": 15, "payments": 90}


def write_sample(path: Path) -> None:
    chance = random.Random(1)
    start = datetime.now(UTC) - _SPAN
    with path.open("w") as file:
        for index in range(_EVENTS):
            share = index / _EVENTS
            record = _request(chance, in_trouble=_TROUBLE[0] < share < _TROUBLE[1])
            time = round((start + share * _SPAN).timestamp(), 3)
            print(json.dumps({"ts": time, **record}), file=file)


def _request(chance: random.Random, *, in_trouble: bool) -> dict[str, object]:
    service = chance.choices(list(_USUAL_LATENCY_MS), weights=(8, 5, 3, 2))[0]
    latency_ms = round(_USUAL_LATENCY_MS[service] * chance.lognormvariate(0, 0.5))
    level, status, message = "info", 200, "request completed"
    if in_trouble and service == "payments" and chance.random() < 0.6:
        level, status, message = "error", 504, "timeout calling the bank"
        latency_ms += 3000
    elif chance.random() < 0.005:
        level, status, message = "error", 502, "connection reset by peer"
    return {
        "message": message,
        "level": level,
        "service": service,
        "status": status,
        "latency_ms": latency_ms,
    }
