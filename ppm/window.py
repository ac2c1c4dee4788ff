"""The outcomes that count towards a path's estimate."""

import struct
from collections.abc import Iterator

from ppm.matching import Fields, Outcome

MAX_OUTCOMES = 1 << 16  # in a window

_PACKED = struct.Struct("=qiiiqIq")  # an Outcome, with -1 for no round trip
_SIZE, _pack, _unpack = _PACKED.size, _PACKED.pack, _PACKED.unpack_from


class Window:
    """Outcomes, from the oldest on. A hub has thousands of windows, so they are packed, and their
    sums are kept up as outcomes come and go."""

    def __init__(self) -> None:
        self.probes = self.lost = self.late = self.void = 0
        self.rtts: list[int] = []  # of those that have one
        self.rtt_changes = 0  # the sum of the differences between successive ones
        self._packed = bytearray()

    def __len__(self) -> int:
        return len(self._packed) // _SIZE

    def __getitem__(self, index: int) -> Outcome:
        return _outcome(*_unpack(self._packed, range(len(self))[index] * _SIZE))

    def __iter__(self) -> Iterator[Outcome]:
        return (_outcome(*fields) for fields in _PACKED.iter_unpack(bytes(self._packed)))

    def extend(self, outcomes: list[Fields]) -> None:
        packed, rtts = self._packed, self.rtts
        for time, probes, lost, late, rtt, forward_us, void in outcomes:
            if rtt is None:
                rtt = -1
            else:
                if rtts:
                    self.rtt_changes += abs(rtt - rtts[-1])
                rtts.append(rtt)
            packed += _pack(time, probes, lost, late, rtt, forward_us, void)
            self.probes += probes
            if lost or late or void:
                self.lost += lost
                self.late += late
                self.void += void

    def forget(self, before: int, least_probes: float, always_before: int) -> None:
        """Drops the oldest while they are from `before` that time, and `least_probes` would remain.
        Those from `always_before` go anyway, and so do those beyond MAX_OUTCOMES."""
        packed, rtts = self._packed, self.rtts
        size = len(packed)
        excess, start, timed = size - MAX_OUTCOMES * _SIZE, 0, 0
        while start < size:
            time, probes, lost, late, rtt, _, void = _unpack(packed, start)
            rest = self.probes - probes
            needed = time >= before or (rest < least_probes and time >= always_before)
            if needed and start >= excess:
                break
            start += _SIZE
            self.probes = rest
            if lost or late or void:
                self.lost -= lost
                self.late -= late
                self.void -= void
            if rtt >= 0:
                timed += 1
                if timed < len(rtts):
                    self.rtt_changes -= abs(rtts[timed] - rtt)
        del packed[:start], rtts[:timed]


def _outcome(
    time: int, probes: int, lost: int, late: int, rtt: int, forward_us: int, void: int
) -> Outcome:
    return Outcome(time, probes, lost, late, None if rtt < 0 else rtt, forward_us, void)
