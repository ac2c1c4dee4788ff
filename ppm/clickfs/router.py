"""The router behind a mount, across its restarts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppm.handlers import ControlSocket, Handlers, RouterError


class Reconnecting(Handlers):
    """A control socket that is connected again whenever it has failed."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._socket: ControlSocket | None = ControlSocket(path, timeout)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def read_bytes(self, handler: str) -> bytes:
        if self._socket:
            try:
                with self._connection() as socket:
                    return socket.read_bytes(handler)
            except RouterError as error:
                # Anything but silence may only mean that the connection was to an earlier router.
                if isinstance(error.__cause__, TimeoutError):
                    raise
        with self._connection() as socket:
            return socket.read_bytes(handler)

    def write(self, handler: str, value: str | bytes = b"") -> None:
        # A write must not be repeated, so a read finds out whether the connection is alive.
        self.read_bytes("version")
        with self._connection() as socket:
            socket.write(handler, value)

    @contextmanager
    def _connection(self) -> Iterator[ControlSocket]:
        self._socket = self._socket or ControlSocket(self._path, self._timeout)
        try:
            yield self._socket
        except RouterError:
            self.close()
            raise
