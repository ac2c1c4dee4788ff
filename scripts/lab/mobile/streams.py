"""Traffic that shows when a tunnel carries it, and whether it has come through whole."""

from __future__ import annotations

import hashlib
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from lab.node import Node
from lab.traffic import family_of

STAMP, NUMBER = struct.Struct("d"), struct.Struct("I")


class Beacons:
    """Small datagrams both ways between a server and some hosts, for the length of a `with`."""

    def __init__(
        self, server: tuple[Node, str], hosts: Iterable[tuple[Node, str]], gap: float
    ) -> None:
        self._gap, self._sockets = gap, ExitStack()
        self._sent: list[tuple[socket.socket, tuple[str, int]]] = []
        self._arrivals: dict[socket.socket, list[tuple[float, float]]] = {}  # sent, and arrived
        for host in hosts:
            pair = [self._open(*end) for end in (server, host)]
            self._sent += [(pair[0], pair[1].getsockname()), (pair[1], pair[0].getsockname())]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _open(self, node: Node, address: str) -> socket.socket:
        made = self._sockets.enter_context(node.socket(socket.AF_INET, socket.SOCK_DGRAM))
        made.bind((address, 0))
        made.setblocking(False)
        self._arrivals[made] = []
        return made

    def __enter__(self) -> Beacons:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._sockets.close()

    def _run(self) -> None:
        while not self._stopping.is_set():
            due = time.monotonic() + self._gap
            for sender, to in self._sent:
                with suppress(OSError):
                    sender.sendto(STAMP.pack(time.monotonic()), to)
            while (wait := due - time.monotonic()) > 0:
                for ready in select.select(list(self._arrivals), [], [], wait)[0]:
                    with suppress(OSError):
                        while True:
                            (sent,) = STAMP.unpack(ready.recv(64))
                            self._arrivals[ready].append((sent, time.monotonic()))

    def back_after(self, moment: float) -> float | None:
        """The seconds until every end has had a datagram that was sent after it."""
        firsts = [
            next((arrived for sent, arrived in list(arrivals) if sent >= moment), None)
            for arrivals in self._arrivals.values()
        ]
        return None if None in firsts else max(filter(None, firsts)) - moment

    def longest_pause(self, since: float) -> float:
        times = ([t for _, t in arrivals if t >= since] for arrivals in self._arrivals.values())
        return max(b - a for own in times for a, b in zip([since, *own], own, strict=False))


def numbered_stream(
    source: Node,
    sink: tuple[Node, str],
    count: int,
    gap: float,
    size: int,
    events: Mapping[int, Callable[[], object]],
) -> set[int]:
    """Sends datagrams one way, and returns the numbers of those that were lost.

    Each event starts just before the datagram of its number, and the stream goes on meanwhile.
    """
    (node, address), missing = sink, set(range(count))
    with (
        source.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        node.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
        ThreadPoolExecutor(1) as pool,
    ):
        receiver.bind((address, 0))

        def receive_until(end: float) -> None:
            while select.select([receiver], [], [], max(0, end - time.monotonic()))[0]:
                missing.discard(NUMBER.unpack_from(receiver.recv(size))[0])

        start, begun = time.monotonic(), []
        for number in range(count):
            if number in events:
                begun.append(pool.submit(events[number]))
            with suppress(OSError):  # without a route, it is lost like any other
                sender.sendto(NUMBER.pack(number).ljust(size, b"\0"), receiver.getsockname())
            receive_until(start + (number + 1) * gap)
        receive_until(time.monotonic() + 1)
        for event in begun:
            event.result()
    return missing


class Transfer:
    """Sends `data` over TCP, in the background, and gives up after `patience` seconds."""

    def __init__(
        self,
        source: Node,
        sink: tuple[Node, str],
        data: bytes,
        patience: float,
        keepalive: tuple[int, int, int] | None = None,
    ) -> None:
        node, address = sink
        with node.socket(family_of(address), socket.SOCK_STREAM) as listener:
            listener.bind((address, 0))
            listener.listen()
            self._sender = source.socket(family_of(address), socket.SOCK_STREAM)
            self._sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
            self._sender.settimeout(patience)
            listener.settimeout(patience)
            self._sender.connect(listener.getsockname())
            self._receiver, _ = listener.accept()
        options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        for end in (self._sender, self._receiver):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, bool(keepalive))
            for option, value in zip(options, keepalive or (), strict=False):
                end.setsockopt(socket.IPPROTO_TCP, option, value)
        self._expected, self._hash = hashlib.sha256(data).digest(), hashlib.sha256()
        self.started = time.monotonic()
        self.progress: list[tuple[float, int]] = []  # when, and the bytes so far
        self.errors: list[OSError] = []
        self._deadline = self.started + patience
        self._threads = [
            threading.Thread(target=self._send, args=(data,), daemon=True),
            threading.Thread(target=self._receive, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop_keepalives_on(self, address: str) -> None:
        for end in (self._sender, self._receiver):
            if end.getsockname()[0] == address:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, False)

    def _send(self, data: bytes) -> None:
        try:
            self._sender.sendall(data)
            self._sender.shutdown(socket.SHUT_WR)
            self._sender.recv(1)  # open until the end, as a socket that is closed cannot be held
        except OSError as error:
            self.errors.append(error)

    def _receive(self) -> None:
        count = 0
        try:
            while not self.errors and time.monotonic() < self._deadline:
                if select.select([self._receiver], [], [], 0.2)[0]:
                    if not (part := self._receiver.recv(1 << 18)):
                        break
                    self._hash.update(part)
                    self.progress.append((time.monotonic(), count := count + len(part)))
        except OSError as error:
            self.errors.append(error)
        self._receiver.close()

    @property
    def received(self) -> int:
        return self.progress[-1][1] if self.progress else 0

    def received_by(self, moment: float) -> int:
        return max((count for at, count in self.progress if at < moment), default=0)

    def finish(self) -> bool:
        """Waits, and returns whether all of it arrived with the right hash."""
        self._threads[1].join()
        with suppress(OSError):
            self._sender.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        self._sender.close()
        return self._hash.digest() == self._expected

    @property
    def goodput(self) -> float:
        """In Mbit/s."""
        return self.received * 8e-6 / (self.progress[-1][0] - self.started)

    def flowing_after(self, moment: float, amount: int = 15_000) -> float:
        """The seconds until that much more had come: more than a gateway resends to restart it."""
        before = self.received_by(moment)
        later = (at - moment for at, count in self.progress if count >= before + amount)
        return next(later, float("nan"))

    def line(self) -> list[tuple[float, float]]:
        thinned = self.progress[:: 1 + len(self.progress) // 1000]
        return [(round(at - self.started, 2), count / 1e6) for at, count in thinned]
