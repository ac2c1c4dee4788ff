"""A capture file, as a stream of batches of packets, each of one direction."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

import numpy as np

from surelink.audit import headers, pcap, pcapng, records
from surelink.audit.headers import Decoded, Mask
from surelink.audit.packets import ABSENT, Integers, Packets
from surelink.config.values import Network
from surelink.errors import SurelinkError

MAX_DIRECTIONS = 512  # of one batch, beside those that are followed: the busiest
MAX_KINDS = 16  # of unreadable frames that are named

_Key = tuple[int, ...]  # of a direction: the IP version, halves of addresses, and ports on loopback


@dataclass(frozen=True, order=True)
class Direction:
    """Where the two addresses are equal, as on loopback, each has its port."""

    source: str
    destination: str

    def __str__(self) -> str:
        return f"{self.source} > {self.destination}"

    def reverse(self) -> Direction:
        return Direction(self.destination, self.source)


@dataclass(frozen=True)
class Selection:
    """Packets that have every one of these hosts, and of these ports, at one end or the other."""

    hosts: tuple[IPv4Address | IPv6Address, ...] = ()
    ports: tuple[int, ...] = ()


@dataclass
class Census:
    """The frames in a capture, and why some are in no batch."""

    frames: int = 0
    housekeeping: int = 0
    unreadable: int = 0
    not_selected: int = 0
    crowded_out: int = 0  # of too many directions
    untimed: int = 0  # these are in batches, with the latest time before them
    unknown_links: list[int] = field(default_factory=list)
    cut_short: bool = False
    crowded_with_spis: int = 0  # of those crowded out, the ones that may be a tunnel's
    unreadable_kinds: dict[str, int] = field(default_factory=dict)


def read(
    path: Path,
    selection: Selection | None = None,
    census: Census | None = None,
    followed: Container[Direction] = (),
) -> Iterator[tuple[Direction, Packets]]:
    """Each direction's batches come in the capture's order. Of those that cover the same stretch
    of the file, the busiest comes first. A direction that has come once misses no packet while it
    is in `followed`, however many others there are: a hole would look like a pause."""
    census = census or Census()
    latest = 0
    known: dict[_Key, Direction] = {}
    for frames in _frames(path, census):
        untimed = frames.time == records.NO_TIME
        if untimed.any():
            frames.time[untimed] = np.maximum.accumulate(frames.time).clip(latest)[untimed]
        latest = int(frames.time[-1])
        decoded = headers.decode(frames)
        usable = (decoded.version != 0) & ~decoded.housekeeping
        chosen = usable & _matches(decoded, selection or Selection())
        census.frames += len(usable)
        census.housekeeping += int(decoded.housekeeping.sum())
        census.unreadable += int(decoded.unreadable.sum())
        census.not_selected += int(np.sum(usable & ~chosen))
        census.untimed += int(np.sum(untimed & chosen))
        if decoded.unreadable.any():
            links = {*census.unknown_links, *np.unique(frames.link).tolist()}
            census.unknown_links = sorted(links - headers.LINKS.keys())
            _name_unreadable(decoded.unreadable_types, census.unreadable_kinds)
        known = {key: direction for key, direction in known.items() if direction in followed}
        for key, rows in _busiest(decoded, np.flatnonzero(chosen), known):
            if key not in known:
                known[key] = _direction(decoded, rows[0])
            chosen[rows] = False
            yield known[key], decoded.packets[rows]
        census.crowded_out += int(chosen.sum())
        census.crowded_with_spis += int(np.sum(decoded.packets.fields["spi"][chosen] > 0))


def _name_unreadable(ether_types: Integers, kinds: dict[str, int]) -> None:
    types, counts = np.unique(ether_types, return_counts=True)
    for place in np.argsort(-counts, kind="stable"):
        name = headers.name_unreadable(int(types[place]))
        if name not in kinds and len(kinds) >= MAX_KINDS:
            name = "further kinds"
        kinds[name] = kinds.get(name, 0) + int(counts[place])


def read_crossing(path: Path, inside: Sequence[Network]) -> Iterator[tuple[bool, Packets]]:
    """The packets that leave these networks, with true, and those that enter them."""
    for frames in _frames(path, Census()):
        decoded = headers.decode(frames)
        usable = (decoded.version != 0) & ~decoded.housekeeping & (frames.time != records.NO_TIME)
        source, destination = (
            _within(decoded.version, end, inside) for end in (decoded.source, decoded.destination)
        )
        yield True, decoded.packets[usable & source & ~destination]
        yield False, decoded.packets[usable & destination & ~source]


def _within(version: Integers, address: Sequence[Integers], networks: Sequence[Network]) -> Mask:
    within = np.zeros(len(version), bool)
    for network in networks:
        base, mask = (
            np.frombuffer(part.packed.rjust(16, b"\0"), ">i8")
            for part in (network.network_address, network.netmask)
        )
        high, low = (address[half] & mask[half] == base[half] for half in (0, 1))
        within |= (version == network.version) & high & low
    return within


def _frames(path: Path, census: Census) -> Iterator[records.Frames]:
    with records.opened(path) as source:
        if not source.has(4) and not source.data:
            raise SurelinkError(f"{source.name} is empty")
        if source.data[:4] in pcap.MAGICS:
            yield from pcap.read(source)
        elif source.data[:4] == pcapng.MAGIC:
            yield from pcapng.read(source)
        else:
            raise SurelinkError(
                f"{source.name} is neither pcap nor pcapng; `editcap` converts other formats"
            )
        census.cut_short = source.cut_short or bool(source.data)


def _matches(decoded: Decoded, selection: Selection) -> Mask:
    matches = np.ones(len(decoded.version), bool)
    for host in selection.hosts:
        high, low = np.frombuffer(host.packed.rjust(16, b"\0"), ">i8")
        one, other = (
            (end[0] == high) & (end[1] == low) for end in (decoded.source, decoded.destination)
        )
        matches &= (decoded.version == host.version) & (one | other)
    fields = decoded.packets.fields
    for port in selection.ports:
        matches &= (fields["source_port"] == port) | (fields["destination_port"] == port)
    return matches


def _busiest(
    decoded: Decoded, rows: Integers, kept: Container[_Key]
) -> list[tuple[_Key, Integers]]:
    """Those rows, by direction. The kept directions are there even if they are not the busiest."""
    if not len(rows):
        return []
    source, destination, fields = decoded.source, decoded.destination, decoded.packets.fields
    looped = (source[0] == destination[0]) & (source[1] == destination[1])
    ports = (fields["source_port"] * looped, fields["destination_port"] * looped)
    columns = [column[rows] for column in (decoded.version, *source, *destination, *ports)]
    keys = [column for column in columns if (column != column[0]).any()]
    if not keys:
        return [(tuple(int(column[0]) for column in columns), rows)]
    order = np.lexsort(keys)
    differs = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    edges = np.concatenate(([0], np.flatnonzero(differs) + 1, [len(rows)]))
    busiest = np.argsort(-np.diff(edges), kind="stable")
    found = zip(*(column[order[edges[busiest]]].tolist() for column in columns), strict=True)
    return [
        (key, rows[order[edges[i] : edges[i + 1]]])
        for rank, (i, key) in enumerate(zip(busiest.tolist(), found, strict=True))
        if rank < MAX_DIRECTIONS or key in kept
    ]


def _direction(decoded: Decoded, row: int) -> Direction:
    v6 = decoded.version[row] == 6
    values = (
        int(high[row]) % 2**64 << 64 | int(low[row]) % 2**64
        for high, low in (decoded.source, decoded.destination)
    )
    source, destination = (str(IPv6Address(v) if v6 else IPv4Address(v)) for v in values)
    ports = [decoded.packets.fields[name][row] for name in ("source_port", "destination_port")]
    if source != destination or ABSENT in ports:
        return Direction(source, destination)
    host = f"[{source}]" if v6 else source
    return Direction(f"{host}:{ports[0]}", f"{host}:{ports[1]}")
