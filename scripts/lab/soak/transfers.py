"""TCP transfers, one after another, whose hashes are compared."""

import hashlib
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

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
        """The hash of what has arrived; none without a connection. OSError if that breaks."""
        family = family_of(self._address)
        with self._sink.socket(family, socket.SOCK_STREAM) as listener:
            listener.bind((self._address, 0))
            listener.listen()
            listener.settimeout(PATIENCE)
            with self._source.socket(family, socket.SOCK_STREAM) as client:
                client.settimeout(PATIENCE)
                if client.connect_ex(listener.getsockname()) != 0:  # as while a gateway is down
                    return None
                with listener.accept()[0] as server, ThreadPoolExecutor(1) as pool:
                    server.settimeout(PATIENCE)
                    digest = pool.submit(_hash_of, server)
                    client.sendall(data)
                    client.shutdown(socket.SHUT_WR)
                    return digest.result()


def _hash_of(connection: socket.socket) -> bytes:
    digest = hashlib.sha256()
    while data := connection.recv(1 << 16):
        digest.update(data)
    return digest.digest()
