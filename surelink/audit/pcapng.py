"""The pcapng file format."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from surelink.audit.packets import Integers
from surelink.audit.records import MAX_BATCH, NO_TIME, Frames, Source, numbers

MAGIC = b"\n\r\r\n"
SECTION, INTERFACE, OBSOLETE, SIMPLE, ENHANCED = 0x0A0D0D0A, 1, 2, 3, 6
TSRESOL, TSOFFSET = 9, 14
ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
LEAST_BLOCK, MAX_BLOCK = 12, 16 << 20  # the latter is libpcap's
MAX_INTERFACES = 1024  # in a section


@dataclass(frozen=True)
class _Interface:
    link: int
    snap_length: int
    tick: Fraction  # nanoseconds
    offset: int  # nanoseconds


@dataclass
class _Section:
    order: str = "<"
    interfaces: list[_Interface] = field(default_factory=list)


def read(source: Source) -> Iterator[Frames]:
    section = _Section()
    while True:
        found, end = _walk(source, section)
        if found:
            yield _frames(source, section, np.array(found))
        source.consume(end)
        if not end and not source.read_more():
            return


def _walk(source: Source, section: _Section) -> tuple[list[int], int]:
    """Where the whole packet blocks of one section start, and how far that got."""
    data, size = source.data, len(source.data)
    unpack = struct.Struct(section.order + "II").unpack_from
    found: list[int] = []
    place = 0
    for _ in range(MAX_BATCH):
        if place + LEAST_BLOCK > size:
            break
        kind, length = unpack(data, place)
        if kind == SECTION:
            if found:
                break
            if data[place + 8 : place + 12] not in ORDERS:
                raise source.corrupt(place, "a section has no byte-order mark")
            section.order, section.interfaces = ORDERS[data[place + 8 : place + 12]], []
            unpack = struct.Struct(section.order + "II").unpack_from
            length = unpack(data, place)[1]
        if not LEAST_BLOCK <= length <= MAX_BLOCK or length & 3:
            raise source.corrupt(place, f"a block claims to have {length} bytes")
        end = place + length
        if end > size:
            break
        if unpack(data, end - 8)[1] != length:
            raise source.corrupt(place, "a block's two lengths differ")
        if kind in (ENHANCED, SIMPLE, OBSOLETE):
            found.append(place)
        elif kind == INTERFACE:
            if len(section.interfaces) == MAX_INTERFACES:
                raise source.corrupt(place, f"a section has over {MAX_INTERFACES} interfaces")
            try:
                section.interfaces.append(_interface(data[place + 8 : end - 4], section.order))
            except struct.error:
                raise source.corrupt(place, "an interface's description is malformed") from None
        place = end
    return found, place


def _interface(body: bytes, order: str) -> _Interface:
    link, snap_length = struct.unpack_from(order + "H2xI", body)
    per_second, offset, place = 10**6, 0, 8
    while place < len(body):
        code, length = struct.unpack_from(order + "HH", body, place)
        value = body[place + 4 : place + 4 + length]
        if code == 0:
            break
        if code == TSRESOL:
            (exponent,) = struct.unpack("B", value)
            per_second = 2 ** (exponent & 0x7F) if exponent & 0x80 else 10**exponent
        elif code == TSOFFSET:
            (offset,) = struct.unpack(order + "q", value)
        place += 4 + length + -length % 4
    return _Interface(link, snap_length, Fraction(10**9, per_second), offset * 10**9)


def _frames(source: Source, section: _Section, places: Integers) -> Frames:
    def word(offset: int, kind: str = "u4") -> Integers:
        return numbers(source.data, section.order + kind, places + offset)

    def reject(wrong: NDArray[np.bool_], problem: str) -> None:
        if wrong.any():
            raise source.corrupt(int(places[wrong.argmax()]), problem)

    kind = word(0)
    simple = kind == SIMPLE
    number = np.where(simple, 0, np.where(kind == OBSOLETE, word(8, "u2"), word(8)))
    reject(number >= len(section.interfaces), "a packet's interface has not been described")
    header = np.where(simple, 12, 28)
    room = word(4) - header - 4
    length = np.where(simple, word(8), word(24))
    snap_length = section.interfaces[0].snap_length or MAX_BLOCK
    captured = np.where(simple, np.minimum(length, snap_length), word(20))
    reject(captured > room, "a packet is longer than its block")

    ticks = word(12).astype(np.uint64) << np.uint64(32) | word(16).astype(np.uint64)
    time = np.full(len(places), NO_TIME)
    for used in np.flatnonzero(np.bincount(number[~simple])):
        own = (number == used) & ~simple
        time[own] = _nanoseconds(ticks[own], section.interfaces[used])
    reject((time == NO_TIME) & ~simple, "a time is before 1970 or after 2261")
    link = np.array([interface.link for interface in section.interfaces])[number]
    return Frames(source.data, places + header, captured, length, time, link)


def _nanoseconds(ticks: NDArray[np.uint64], interface: _Interface) -> Integers:
    """Exactly, rounded down; NO_TIME for a time that 63 bits cannot hold."""
    above, below = interface.tick.as_integer_ratio()
    if below < 2**63 and 0 <= interface.offset < 2**63 - (int(ticks.max()) + 1) * above:
        return ticks.astype(np.int64) * above // below + interface.offset
    exact = (tick * above // below + interface.offset for tick in ticks.tolist())
    return np.array([time if 0 <= time < 2**63 else NO_TIME for time in exact], np.int64)
