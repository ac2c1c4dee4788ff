"""Keeping a log short, whatever the WAN or a LAN makes happen."""

import logging
from collections import Counter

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


def to_stderr(name: str, layout: str) -> logging.Logger:
    log = logging.getLogger(name)
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(layout))
        handler.addFilter(RateLimit())
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
    return log
