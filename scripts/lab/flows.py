"""Many flows at once, each of which can be watched while it runs."""

from __future__ import annotations

import selectors
import socket
import threading
import time
from contextlib import ExitStack, suppress
from itertools import pairwise

from lab.node import Node
from lab.traffic import check_tcp

LONGEST_RUN = 3600  # seconds


class Flows:
    """They run within a `with` statement, in a thread of their own."""

    def __init__(self, count: int) -> None:
        self.arrivals: list[list[float]] = [[] for _ in range(count)]  # on the monotonic clock
        self._sockets = ExitStack()
        self._selector = self._sockets.enter_context(selectors.DefaultSelector())
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._sockets.close()

    def longest_pauses(self, start: float, end: float) -> list[float]:
        """For each flow, the longest that nothing arrived between those times."""
        return [
            max(b - a for a, b in pairwise([start, *(t for t in times if start < t < end), end]))
            for times in self.arrivals
        ]

    def _open(self, node: Node, kind: int) -> socket.socket:
        return self._sockets.enter_context(node.socket(socket.AF_INET, kind))

    def _run(self) -> None:
        end = time.monotonic() + LONGEST_RUN
        while not self._stop.is_set() and time.monotonic() < end:
            self._step()

    def _step(self) -> None:
        raise NotImplementedError


class Streams(Flows):
    """TCP connections that send as fast as they can."""

    def __init__(
        self, source: Node, sink: Node, address: str, count: int, tcp: str = "cubic"
    ) -> None:
        super().__init__(count)
        self.received = 0  # bytes
        self.broken: set[int] = set()
        listener = self._open(sink, socket.SOCK_STREAM)
        listener.bind((address, 0))
        listener.listen()
        listener.settimeout(10)
        for flow in range(count):
            sender = self._open(source, socket.SOCK_STREAM)
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, check_tcp(tcp).encode())
            sender.settimeout(10)
            sender.connect(listener.getsockname())
            receiver = self._sockets.enter_context(listener.accept()[0])
            for end, event in ((sender, selectors.EVENT_WRITE), (receiver, selectors.EVENT_READ)):
                end.setblocking(False)
                self._selector.register(end, event, (flow, end))

    def _step(self) -> None:
        for key, event in self._selector.select(0.05):
            flow, end = key.data
            try:
                size = (
                    end.send(bytes(65536))
                    if event == selectors.EVENT_WRITE
                    else len(end.recv(1 << 20))
                )
            except BlockingIOError:
                continue
            except OSError:
                size = 0
            if size == 0:
                self.broken.add(flow)
                self._selector.unregister(end)
            elif event == selectors.EVENT_READ:
                self.received += size
                self.arrivals[flow].append(time.monotonic())
        time.sleep(0.005)  # so that each read gets several segments


class Tickers(Flows):
    """UDP flows that send a small datagram every 10 ms."""

    INTERVAL = 0.01

    def __init__(self, source: Node, sink: Node, address: str, count: int) -> None:
        super().__init__(count)
        self._receiver = self._open(sink, socket.SOCK_DGRAM)
        self._receiver.bind((address, 0))
        self._receiver.setblocking(False)
        self._selector.register(self._receiver, selectors.EVENT_READ)
        self._senders = [self._open(source, socket.SOCK_DGRAM) for _ in range(count)]
        self._next = 0.0

    def _step(self) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + self.INTERVAL
            for flow, sender in enumerate(self._senders):
                with suppress(OSError):
                    sender.sendto(
                        flow.to_bytes(2, "big"), socket.MSG_DONTWAIT, self._receiver.getsockname()
                    )
        self._selector.select(max(0, self._next - time.monotonic()))
        with suppress(BlockingIOError):
            while True:
                self.arrivals[int.from_bytes(self._receiver.recv(2), "big")].append(
                    time.monotonic()
                )
