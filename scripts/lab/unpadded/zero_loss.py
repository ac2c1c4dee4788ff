"""The most packets a second that cross from one host to another without a loss."""

from __future__ import annotations

import itertools
import math
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from lab.bench import meters
from lab.node import Node, wait_for

Mix = Mapping[int, int]  # for each size of IP packet, its share in parts

FLOWS = 100
BURST = 36  # packets that leave together; that many of 1400 bytes fit one system call
HEADERS = 28  # IP and UDP
GRACE = 0.02  # seconds after the last packet; what comes later was only saved by a queue
SPAN, STEPS = 32, 6  # so the search ends within 6% of the answer
_UDP_SEGMENT = 103


@dataclass(frozen=True)
class Outcome:
    rate: float  # packets a second, as they were really sent
    lost: int


def mean_size(mix: Mix) -> float:
    return sum(size * parts for size, parts in mix.items()) / sum(mix.values())


def search(offer: Callable[[float], Outcome], ceiling: float) -> float:
    """Bisects below the ceiling, or what the source can send. NaN if every rate loses packets."""
    first = offer(ceiling)
    if not first.lost:
        return first.rate
    low, high, best = first.rate / SPAN, first.rate, math.nan
    for _ in range(STEPS):
        outcome = offer(rate := math.sqrt(low * high))
        if outcome.lost:
            high = rate
        else:
            low, best = rate, outcome.rate
    return best


class Source:
    """UDP flows to a socket that nobody reads. The sink's kernel counts what it has no room for."""

    def __init__(self, source: Node, sink: Node, address: str, cleanup: ExitStack) -> None:
        self._sink = sink
        unread = cleanup.enter_context(sink.socket(socket.AF_INET, socket.SOCK_DGRAM))
        unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        unread.bind((address, 0))
        self._flows = [
            cleanup.enter_context(source.socket(socket.AF_INET, socket.SOCK_DGRAM))
            for _ in range(FLOWS)
        ]
        for flow in self._flows:
            flow.connect(unread.getsockname())

        def is_full() -> int:
            self._flows[0].send(bytes(1000))
            return meters.received_datagrams(sink)

        wait_for(is_full, "datagrams at the sink")

    def offer(self, mix: Mix, rate: float, seconds: float) -> Outcome:
        repeats = BURST // sum(mix.values())
        runs = [
            (bytes((size - HEADERS) * parts * repeats), size - HEADERS)
            for size, parts in mix.items()
        ]
        before, flows = self._drained(), itertools.cycle(self._flows)
        start, sent, due, elapsed = time.monotonic(), 0, 0.0, 0.0
        while max(due, elapsed) < seconds:
            if due > elapsed:
                time.sleep(due - elapsed)
            flow = next(flows)
            for data, segment in runs:
                flow.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, segment)
                flow.send(data)
            sent += (burst := repeats * sum(mix.values()))
            elapsed = time.monotonic() - start
            due = max(due + burst / rate, elapsed - 0.002)  # a stall is not made up
        time.sleep(GRACE)
        arrived = meters.received_datagrams(self._sink) - before
        return Outcome(sent / max(elapsed, due), sent - arrived)

    def _drained(self) -> int:
        """The sink's count, once it has stopped rising."""
        before, count = -1, meters.received_datagrams(self._sink)
        while count != before:
            time.sleep(GRACE)
            before, count = count, meters.received_datagrams(self._sink)
        return count
