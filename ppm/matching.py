"""From one path's probes and acks to what became of the probes."""

from collections import deque
from typing import NamedTuple

from ppm.ringlog import HOLD_UNIT, SECOND, Ack, Kind, Probe

MAX_PENDING = 32768  # probes; the acks' count has 16 bits
PATIENCE = SECOND  # beyond the round trip, before a probe without an ack counts as lost


class Outcome(NamedTuple):
    """Of the probes between two acks. Times are in nanoseconds."""

    time: int
    probes: int
    lost: int  # negative if probes that were reported missing have turned up
    late: int = 0  # they arrived, but with a round trip above the threshold
    rtt: int | None = None  # of the newest, without its wait at the peer
    forward_us: int = 0  # its one-way delay plus the offset between the clocks, modulo 2^32
    void: int = 0  # probes of which nothing is known, since the peer's socket overflowed


class _Mark(NamedTuple):
    """The peer had `received` of that SA's probes up to entry `number`."""

    spi: int
    number: int
    received: int


class Matcher:
    """Takes both logs' entries in the order of their times.

    Probes are counted by the difference of their entries' numbers, and acks are cumulative. So
    entries that a ring has overwritten are never taken for loss.
    """

    def __init__(self, delay_threshold: int) -> None:
        self._threshold = delay_threshold
        self._pending: deque[Probe] = deque(maxlen=MAX_PENDING)
        self._written_off: deque[int] = deque(maxlen=MAX_PENDING)  # their entries' numbers
        self._judged_until = 0
        self._last_probe: Probe | None = None
        self._last_entry: Ack | None = None
        self._starts: deque[_Mark] = deque(maxlen=8)  # of the latest SAs
        self._mark: _Mark | None = None
        self._era = 0
        self._rtt = 0

    def handle_probe(self, probe: Probe) -> None:
        last, self._last_probe = self._last_probe, probe
        if probe.number == 0 or (
            last and last.spi != probe.spi and last.number + 1 == probe.number
        ):
            self._starts.append(_Mark(probe.spi, probe.number - 1, 0))
        self._pending.append(probe)

    def handle_ack(self, ack: Ack) -> Outcome | None:
        if ack.kind == Kind.SILENCE:
            return None
        last, self._last_entry = self._last_entry, ack
        unbroken = last is not None and last.time > ack.time - PATIENCE
        if last and ack.number - last.number > 8:
            self._mark = None  # the era may have gone full circle
            self._starts.clear()
        if not unbroken:
            # While nothing came back, the way out may have been fine.
            self._judged_until = ack.time
        return self._match(ack) if ack.kind == Kind.ACK else self._write_off(ack.time)

    def _match(self, ack: Ack) -> Outcome | None:
        span = self._take_up_to(ack)
        if not span:
            return None
        newest = span[-1]
        arrived = ack.time - ack.hold * HOLD_UNIT
        rtt = self._rtt = max(arrived - newest.time, 0)
        forward = (ack.peer_time_us - (ack.hold * HOLD_UNIT + newest.time) // 1000) % 2**32

        before = self._mark if self._mark and self._mark.spi == ack.spi else self._start(ack.spi)
        overflowed = ack.era != self._era
        self._mark, self._era = _Mark(ack.spi, newest.number, ack.received), ack.era
        counted = 0
        while self._written_off and self._written_off[0] <= newest.number:
            number = self._written_off.popleft()
            counted += before is not None and number > before.number
        if before is None:
            return Outcome(ack.time, 0, 0, 0, rtt, forward)
        sent, received = newest.number - before.number, (ack.received - before.received) % 2**16
        if overflowed:
            return Outcome(ack.time, 0, 0, 0, rtt, forward, void=sent)
        if sent > MAX_PENDING or received > sent + 1024:
            return Outcome(ack.time, 0, 0, 0, rtt, forward)  # the peer has started its count again

        probes = sent - counted
        lost = max(0, sent - received - counted) if counted else sent - received
        # All of them arrived after the report before this one had left.
        late_before = newest.time - ack.window_us * 1000 - (self._threshold - rtt)
        since = max(before.number, newest.number - probes)
        stalled = 0
        if span[0].time < late_before:
            stalled = sum(p.number > since and p.time < late_before for p in span)
        late = probes - lost if rtt > self._threshold else max(0, stalled - max(lost, 0))
        return Outcome(ack.time, probes, lost, late, rtt, forward)

    def _start(self, spi: int) -> _Mark | None:
        return next((start for start in self._starts if start.spi == spi), None)

    def _take_up_to(self, ack: Ack) -> list[Probe]:
        """The acked probe stays pending, since a straggler may be reported under its name."""
        for index, probe in enumerate(self._pending):
            if probe.sequence == ack.sequence and probe.spi == ack.spi:
                take = self._pending.popleft
                return [take() for _ in range(index)] + [probe]
        return []

    def _write_off(self, now: int) -> Outcome | None:
        """The peer reports, but has nothing new: it gets none of our probes."""
        limit = now - max(self._threshold, self._rtt) - PATIENCE
        acked = self._mark.number if self._mark else -1
        overdue = [
            probe.number
            for probe in self._pending
            if self._judged_until < probe.time <= limit and probe.number > acked
        ]
        self._judged_until = max(self._judged_until, limit)
        self._written_off.extend(overdue)
        return Outcome(now, len(overdue), len(overdue)) if overdue else None
