"""Prefixes as plain numbers. There can be 131,072, for which `ipaddress` is too slow."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from surelink.config.values import Address, Network

T = TypeVar("T")
BITS = {4: 32, 6: 128}


def address_of(version: int, number: int) -> Address:
    return ipaddress.IPv4Address(number) if version == 4 else ipaddress.IPv6Address(number)


class Prefix(NamedTuple):
    """They sort by address, each before those within it."""

    version: int
    first: int
    length: int

    @staticmethod
    def of(given: Network | Address | str) -> Prefix:
        if not isinstance(given, Network):
            given = ipaddress.ip_network(given, strict=False)
        return Prefix(given.version, int(given.network_address), given.prefixlen)

    @property
    def last(self) -> int:
        return self.first | (1 << BITS[self.version] - self.length) - 1

    @property
    def is_default(self) -> bool:
        """Or a part of the default route, split up so as to win over another."""
        return self.length <= 1 or self == (6, 1 << 125, 3)

    def __str__(self) -> str:
        return f"{address_of(self.version, self.first)}/{self.length}"


class PrefixMap(Generic[T]):
    """Finds the longest of its prefixes that holds another."""

    def __init__(self, values: Mapping[Prefix, T]) -> None:
        self.values = values
        self._lengths = sorted({(key.version, key.length) for key in values}, reverse=True)

    def around(self, prefix: Prefix) -> Prefix | None:
        for version, length in self._lengths:
            if version == prefix.version and length <= prefix.length:
                spare = BITS[version] - length
                if (
                    wider := Prefix(version, prefix.first >> spare << spare, length)
                ) in self.values:
                    return wider
        return None

    def get(self, prefix: Prefix) -> T | None:
        wider = self.around(prefix)
        return self.values[wider] if wider else None

    def ranges(self, version: int) -> list[tuple[int, int]]:
        """The first and last of each run of addresses whose value is true."""
        runs: list[tuple[int, int]] = []
        for first, last, value in self._pieces(version):
            if value and first <= last:
                joins = runs and runs[-1][1] + 1 == first
                runs.append((runs.pop()[0] if joins else first, last))
        return runs

    def _pieces(self, version: int) -> Iterator[tuple[int, int, T]]:
        around: list[Prefix] = []
        done = 0  # the first address that is in no piece yet
        end = Prefix(version, 1 << BITS[version], 0)
        for prefix in (*sorted(key for key in self.values if key.version == version), end):
            while around and around[-1].last < prefix.first:
                closed = around.pop()
                yield done, closed.last, self.values[closed]
                done = closed.last + 1
            if around:
                yield done, prefix.first - 1, self.values[around[-1]]
            done = prefix.first
            around.append(prefix)
