"""StealthSampler's two ring logs. docs/probing.md has the format. Times are in nanoseconds."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from ppm.handlers import RouterError

SECOND = 10**9
HOLD_UNIT = 64_000
HEADER = struct.Struct("!4sIQQq")
MAGIC = b"SLG\x01"
PROBE = struct.Struct("!IIqII")
ACK = struct.Struct("!IIqIIHHBBBx")

Entry = TypeVar("Entry", bound=tuple[int, ...])


class Probe(NamedTuple):
    number: int  # of the entry, counted from the log's first
    spi: int
    sequence: int
    time: int
    rate_kbps: int  # zero on a path without a scheduler
    goal_kbps: int


class Kind(IntEnum):
    ACK = 0
    NOTHING_NEW = 1
    SILENCE = 2


class Ack(NamedTuple):
    number: int
    spi: int
    sequence: int
    time: int
    peer_time_us: int
    window_us: int
    hold: int
    received: int
    kind: int
    era: int
    verdict: int


@dataclass(frozen=True)
class Batch(Generic[Entry]):
    entries: list[Entry]
    missed: int  # overwritten since the last read
    restarted: bool  # it is another log than last time
    now: int  # on the router's clock


class Reader(Generic[Entry]):
    """Gives each entry of a log once."""

    def __init__(self, layout: struct.Struct, make: type[Entry]) -> None:
        self._layout = layout
        self._make = partial(tuple.__new__, make)  # which skips a NamedTuple's slow constructor
        self._run: int | None = None
        self._next = 0

    def feed(self, dump: bytes) -> Batch[Entry]:
        if len(dump) < HEADER.size:
            raise RouterError("a ring log has no header")
        magic, size, run, written, now = HEADER.unpack_from(dump)
        held, rest = divmod(len(dump) - HEADER.size, self._layout.size)
        if magic != MAGIC or size != self._layout.size or rest or held > written:
            raise RouterError("a ring log has a format that this version cannot read")
        oldest = written - held
        restarted = self._run is not None and run != self._run
        wanted = self._next if run == self._run else oldest
        first = max(wanted, oldest)
        rows = self._layout.iter_unpack(dump[HEADER.size + (first - oldest) * size :])
        self._run, self._next = run, written
        entries = [self._make((number, *row)) for number, row in enumerate(rows, first)]
        return Batch(entries, first - wanted, restarted, now)
