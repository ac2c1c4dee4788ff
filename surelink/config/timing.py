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
SPARSE_CELLS = 250  # in a second, of all paths together
FEW_PATHS = 16  # more start in groups, whose cells need the long lead
# These two are of all paths together. docs/measurements.md has the measurements.
SHOWN_RATE = 1_500_000_000
MOST_DEPARTURES = 10_000  # in a second; up to as many cells, SurelinkSocket sends each by itself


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


def are_sparse(streams: Sequence[Stream]) -> bool:
    """Then relaxed timing needs no lead, and seals and sends each cell in one wake-up."""
    return sum(1e6 / stream.gap for stream in streams) <= SPARSE_CELLS


def makes_trains(offload: bool, jitter: int | None, streams: Sequence[tuple[Stream, int]]) -> bool:
    """Whether the cells of a slot leave together, under strict timing."""
    return offload and (jitter is not None or departures(False, streams) > MOST_DEPARTURES)


def departures(trains: bool, streams: Sequence[tuple[Stream, int]]) -> float:
    """In a second. Each stream comes with its slot."""
    return sum(1e6 / max(stream.gap, slot if trains else 0) for stream, slot in streams)


THREADS_UNTRIED = "strict timing has not been shown to hide load with more than one thread"


def doubts(
    strict: bool,
    jitter: int | None,
    trains: bool,
    streams: Sequence[tuple[Stream, int]],
    shared_rate: int | None = None,
) -> Iterator[str]:
    """What is outside the settings that are known to hide load."""
    if not streams:
        return
    if not strict:
        yield "with Timing = relaxed, the LAN's load shows in the send times"
        return
    rate = sum(stream.rate for stream, _ in streams)
    part = min(1, (shared_rate or rate) / rate)
    if min(rate, shared_rate or rate) > SHOWN_RATE:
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
    if trains and any(stream.gap < slot for stream, slot in streams):
        yield (
            "cells leave in trains, and the gaps inside one show the LAN's load if the kernel has "
            "to cut it up; make sure that `ethtool -k` says `tx-udp-segmentation: on` for the WAN "
            f"device, or else set no Jitter and send at most {MOST_DEPARTURES} cells a second "
            "(112Mbps of 1400 bytes)"
        )
    if min(departures(trains, streams), part * departures(False, streams)) > MOST_DEPARTURES:
        cause = "with this many paths" if trains else "without trains"
        yield (
            f"{cause} there are over {MOST_DEPARTURES} departures a second, which leaves too "
            "little room for the offsets that hide load"
        )
