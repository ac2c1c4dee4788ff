"""TCP transfers, one after another, whose hashes are compared."""

import hashlib
import random
import select
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from lab.node import Node
from lab.traffic import family_of

MARKER = b"plaintext of the soak test"  # in every inner packet that has data
PATIENCE = 240  # seconds without progress; TCP's back-off can reach half of that


class Transfers(threading.Thread):
    def __init__(self, source: Node, sink: Node, address: str, draw: random.Random) -> None:
        super().__init__(daemon=True)
        self.whole = self.bytes = self.corrupt = self.broken = self.stuck = 0
        self.stopping = threading.Event()
        self._source, self._sink, self._address, self._draw = source, sink, address, draw

    def run(self) -> None:
        while not self.stopping.is_set():
            pieces = round(10 ** self._draw.uniform(0, 3.7))
            data = b"".join(MARKER + self._draw.randbytes(400) for _ in range(pieces))
            try:
                digest = self._send(data)
            except OSError as error:
                digest = None
                self.stuck += isinstance(error, TimeoutError)
                self.broken += not isinstance(error, TimeoutError)
            if digest is None:
                self.stopping.wait(0.2)
                continue
            intact = digest == hashlib.sha256(data).digest()
            self.whole += intact
            self.corrupt += not intact
            self.bytes += len(data)

    def _send(self, data: bytes) -> bytes | None:
        """The hash of what has arrived; none without a connection. OSError if that breaks, and
        TimeoutError if the receiver is left waiting."""
        family = family_of(self._address)
        with (
            self._sink.socket(family, socket.SOCK_STREAM) as listener,
            self._source.socket(family, socket.SOCK_STREAM) as client,
            ThreadPoolExecutor(1) as pool,
        ):
            listener.bind((self._address, 0))
            listener.listen()
            client.settimeout(PATIENCE)
            if client.connect_ex(listener.getsockname()) != 0:  # as while a gateway is down
                return None
            client.settimeout(None)
            sending = pool.submit(_send_all, client, data)
            server = None
            try:
                server = _accept(listener, sending)
                server.settimeout(PATIENCE)
                return _hash_of(server)
            except TimeoutError:
                self._describe(listener)
                raise
            finally:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)  # which ends its wait
                if server:
                    server.close()

    def _describe(self, listener: socket.socket) -> None:
        port = listener.getsockname()[1]
        for node in (self._source, self._sink):
            found = node.run("ss", "-Htanoi", f"sport = {port} or dport = {port}").stdout
            print(f"Stuck, on {node.name}: {found.strip() or 'no socket'}", flush=True)


def _send_all(client: socket.socket, data: bytes) -> None:
    """Then it waits, to hear of a reset."""
    client.sendall(data)
    client.shutdown(socket.SHUT_WR)
    client.recv(1)


def _accept(listener: socket.socket, sending: "Future[None]") -> socket.socket:
    """In a long outage, the listener forgets a half-open connection, and resets it later."""
    for _ in range(10 * PATIENCE):
        if select.select([listener], [], [], 0.1)[0]:
            return listener.accept()[0]
        if sending.done():
            raise sending.exception() or ConnectionResetError()
    raise TimeoutError


def _hash_of(connection: socket.socket) -> bytes:
    digest = hashlib.sha256()
    while data := connection.recv(1 << 16):
        digest.update(data)
    return digest.digest()
