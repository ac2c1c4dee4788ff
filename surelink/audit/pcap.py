"""The pcap file format."""

import struct
from collections.abc import Iterator

import numpy as np

from surelink.audit.records import MAX_BATCH, Frames, Source, numbers

MAGICS = {  # the byte order, and nanoseconds in a unit of time
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}
FILE_HEADER, RECORD_HEADER = 24, 16
MAX_FRAME = 1 << 20  # four times libpcap's largest snap length


def read(source: Source) -> Iterator[Frames]:
    if not source.has(FILE_HEADER):
        raise source.corrupt(len(source.data), "it ends inside the file's header")
    order, unit = MAGICS[source.data[:4]]
    link = struct.unpack_from(order + "I", source.data, 20)[0] & 0xFFFF  # the rest is about FCS
    source.consume(FILE_HEADER)
    while True:
        found, end = _walk(source, order)
        if found:
            places = np.array(found)
            seconds, fraction, captured, length = (
                numbers(source.data, order + "u4", places + offset) for offset in (0, 4, 8, 12)
            )
            time = seconds * 10**9 + fraction * unit
            links = np.full(len(found), link)
            yield Frames(source.data, places + RECORD_HEADER, captured, length, time, links)
            source.consume(end)
        if len(found) < MAX_BATCH and not source.read_more():
            return


def _walk(source: Source, order: str) -> tuple[list[int], int]:
    """Where the whole records start, and where the last one ends."""
    data, size = source.data, len(source.data)
    unpack = struct.Struct(order + "8xI4x").unpack_from
    found, place = [], 0
    for _ in range(MAX_BATCH):
        if place + RECORD_HEADER > size:
            break
        (captured,) = unpack(data, place)
        if captured > MAX_FRAME:
            raise source.corrupt(place, f"a packet claims to have {captured} bytes")
        end = place + RECORD_HEADER + captured
        if end > size:
            break
        found.append(place)
        place = end
    return found, place
