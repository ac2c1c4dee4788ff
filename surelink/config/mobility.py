"""The keys for a peer that moves: TCP persistence, and compression."""

import re
from dataclasses import dataclass
from decimal import Decimal

from ppm import units
from surelink.config import values
from surelink.config.schema import Fields

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"kb": 10**3, "mb": 10**6, "kib": 2**10, "mib": 2**20}


@dataclass(frozen=True)
class Persist:
    seconds: int
    buffer: int  # bytes
    by_rtt: bool
    flows: int | None


def _limit(text: str) -> int:
    if re.fullmatch(r"off|0 *[smh]?", text, re.I):
        return 0
    match = re.fullmatch(r"([0-9]{0,7}\.?[0-9]{1,3}) *(s|m|min|h|d)", text.lower())
    seconds = int(Decimal(match[1]) * _SECONDS[match[2]]) if match else 0
    if not 1 <= seconds <= 30 * 86400:
        raise ValueError("must be 0, or a time from 1s to 30d, such as 10min or 1h")
    return seconds


def _buffer(text: str) -> int:
    if text.lower() in ("0", "off"):
        return 0
    match = re.fullmatch(r"([0-9]{0,7}\.?[0-9]{1,3}) *([kKMm]i?B)", text)
    size = int(Decimal(match[1]) * _BYTES[match[2].lower()]) if match else 0
    if not 10**4 <= size <= 10**9:
        raise ValueError("must be 0, or bytes from 10kB to 1000MB, such as 4MB")
    return size


def read_persist(fields: Fields) -> Persist | None:
    seconds = fields.optional("Persist", _limit, 0)
    if not seconds:
        if key := next(filter(fields.has, ("PersistBuffer", "PersistByRtt", "PersistFlows")), None):
            fields.refuse(key, f"{key} needs a Persist; add one, or remove this")
        return None
    return Persist(
        seconds,
        fields.optional("PersistBuffer", _buffer, 0),
        fields.optional("PersistByRtt", values.boolean, True),
        fields.optional("PersistFlows", units.integer(1, 10**6), None),
    )


def compression(text: str) -> str | None:
    """FlowCompress's MODE."""
    if text.lower() in ("flow", "tunnel", "always"):
        return text.lower()
    try:
        return "flow" if values.boolean(text) else None
    except ValueError:
        raise ValueError("must be true, false, tunnel or always") from None
