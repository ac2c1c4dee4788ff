"""When cells leave: the defaults that follow from the rates, and what they are known to hide.

Times are in microseconds, and rates in bit/s.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ppm.units import format_duration, format_rate

# A train is the cells of one slot, in one system call. These are the kernel's limits on it.
TRAIN_BYTES, TRAIN_CELLS = 65000, 64
SLOTS = (400, 1000)  # between which the default follows the gap between cells
SHORTEST_SLOT = 50
SHORT_LEAD, LONG_LEAD = 700, 2000
FEW_PATHS = 16  # more start in groups, whose cells need the long lead
SHOWN_RATE = 100 * 10**6  # of all paths together; docs/threats.md has the measurements


@dataclass(frozen=True)
class Stream:
    """The cells of one padded path."""

    rate: int
    packet_size: int

    @property
    def gap(self) -> float:
        return 8e6 * self.packet_size / self.rate

    @property
    def longest_slot(self) -> float:
        """Whose cells still make one train."""
        return self.gap * min(TRAIN_BYTES // self.packet_size, TRAIN_CELLS)


def default_slot(streams: Sequence[Stream], jitter: int | None) -> int:
    """For strict timing. A longer slot has room for wider offsets, and a shorter one adds less
    delay. It must be eight times an explicit Jitter."""
    low, high = SLOTS
    slot = min(min(max(s.gap, low), high, s.longest_slot) for s in streams)
    return max(int(slot) // 10 * 10, SHORTEST_SLOT, min(8 * (jitter or 0), high))


def default_lead(strict: bool, slots: Sequence[int]) -> int:
    """`slots` has one entry for each path."""
    if strict and len(slots) <= FEW_PATHS and max(slots) <= SLOTS[1]:
        return SHORT_LEAD
    return max(LONG_LEAD, *slots)


def doubts(
    strict: bool, jitter: int | None, trains: bool, streams: Sequence[tuple[Stream, int]]
) -> Iterator[str]:
    """What is outside the settings that are known to hide load. Each stream comes with its slot."""
    if not streams:
        return
    if not strict:
        yield "with Timing = relaxed, the LAN's load shows in the send times"
        return
    if sum(stream.rate for stream, _ in streams) > SHOWN_RATE:
        yield (
            f"above {format_rate(SHOWN_RATE)} in all, strict timing has not been shown to hide the "
            "LAN's load; try this machine with `surelink selftest`"
        )
    usual = default_slot([stream for stream, _ in streams], None)
    if any(slot < usual for _, slot in streams):
        yield "a Slot shorter than the default leaves less room for the offsets that hide load"
    widest = min(max(slot for _, slot in streams), SLOTS[1]) // 8
    if jitter is not None and jitter < widest:
        yield (
            f"a Jitter under {format_duration(widest)} has not been shown to hide the LAN's load; "
            "remove it"
        )
    if not trains and any(stream.gap < SLOTS[0] for stream, _ in streams):
        yield (
            "without UDP segmentation each cell leaves by itself, and at this rate that leaves "
            "little room for the offsets that hide load"
        )
