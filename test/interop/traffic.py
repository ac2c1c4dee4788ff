"""Traffic between the two hosts. Each sender waits for its data to arrive, so that no queue has a
reason to drop any."""

import random
import socket
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

from lab.network import Port
from lab.node import PATIENCE, wait_for
from lab.traffic import family_of

MTU = 1500
UDP_HEADERS = {4: 28, 6: 48}  # with IP's; also the length of the shortest packet
BLOCK = 16_000  # bytes of TCP that are under way at once: a dozen cells


def send_packets(source: Port, sink: Port, version: int, bursts: Iterable[Iterable[int]]) -> None:
    """Sends IP packets of the lengths in each burst back to back, and checks what arrives."""
    address = sink.address(version)
    with (
        source.node.socket(family_of(address), socket.SOCK_DGRAM) as sender,
        sink.node.socket(family_of(address), socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((address, 0))
        receiver.settimeout(PATIENCE)
        sender.connect(receiver.getsockname())
        for lengths in bursts:
            payloads = [random.randbytes(length - UDP_HEADERS[version]) for length in lengths]
            for payload in payloads:
                sender.send(payload)
            assert [receiver.recv(MTU) for _ in payloads] == payloads


class Stream:
    """A TCP connection from one host to the other, whose data is checked as it arrives."""

    def __init__(self, source: Port, sink: Port, version: int) -> None:
        self.carried = 0  # bytes
        address = sink.address(version)
        with sink.node.socket(family_of(address), socket.SOCK_STREAM) as listener:
            listener.bind((address, 0))
            listener.listen()
            self._sender = source.node.socket(family_of(address), socket.SOCK_STREAM)
            self._sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sender.settimeout(PATIENCE)
            self._sender.connect(listener.getsockname())
            self._receiver, _ = listener.accept()
        self._receiver.settimeout(PATIENCE)

    def run(self, stop: Event, pause: float) -> None:
        with self._sender, self._receiver, self._receiver.makefile("rb") as arrivals:
            while not stop.wait(pause):
                block = random.randbytes(BLOCK)
                self._sender.sendall(block)
                assert arrivals.read(BLOCK) == block
                self.carried += BLOCK


@contextmanager
def tcp_both_ways(a: Port, b: Port, *versions: int, rate: float = 1e9) -> Iterator[list[Stream]]:
    """Keeps a stream running from each host, for each IP version, each at that rate at most."""
    streams = [Stream(*way, version) for way in ((a, b), (b, a)) for version in versions]
    stop = Event()
    with ThreadPoolExecutor(len(streams)) as pool, ExitStack() as ending:
        for stream in streams:
            ending.callback(pool.submit(stream.run, stop, BLOCK * 8 / rate).result)
        ending.callback(stop.set)
        yield streams


def wait_until_carried(streams: list[Stream], more: int) -> None:
    """Until each has carried that many bytes more."""
    goals = [(stream, stream.carried + more) for stream in streams]
    wait_for(lambda: all(stream.carried >= goal for stream, goal in goals), "TCP to carry data")
