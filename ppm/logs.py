"""Keeping a log short, whatever the WAN or a LAN makes happen."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ppm.handlers import Handlers

BURST, SECONDS_A_LINE = 30, 10


class RateLimit(logging.Filter):
    """Each place in the code gets a burst of lines, and then one now and again, which says how many
    were left out. So one flood hides no other news."""

    def __init__(self) -> None:
        super().__init__()
        self._paid_until: dict[tuple[str, int], float] = {}
        self._left_out: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), record.created
        whole = BURST * SECONDS_A_LINE
        owed = min(max(self._paid_until.get(place, now) - now, 0), whole)  # the clock may be set
        if owed + SECONDS_A_LINE > whole:
            self._paid_until[place] = now + owed
            self._left_out[place] += 1
            return False
        self._paid_until[place] = now + owed + SECONDS_A_LINE
        if count := self._left_out.pop(place, 0):
            record.msg, record.args = f"{record.getMessage()} ({count} like this left out)", ()
        return True


class _Formatter(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        simulated = getattr(record, "simulated", False)
        return f"{record.created:.3f} s" if simulated else super().formatTime(record, datefmt)


@contextmanager
def keeping_time(log: logging.Logger, handlers: Handlers) -> Iterator[None]:
    """In a simulation, lines get the seconds since its start, and are limited by those."""

    def stamp(record: logging.LogRecord) -> bool:
        if handlers.simulated:
            record.created, record.simulated = handlers.monotonic(), True
        return True

    log.addFilter(stamp)
    try:
        yield
    finally:
        log.removeFilter(stamp)


def to_stderr(name: str, layout: str) -> logging.Logger:
    log = logging.getLogger(name)
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_Formatter(layout))
        handler.addFilter(RateLimit())
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
    return log
