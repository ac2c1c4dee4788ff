"""Reading and writing a router's handlers, and Click's ControlSocket protocol for doing so."""

from __future__ import annotations

import socket
import struct
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar

MAX_LINE = 65536
MAX_DATA = 64 << 20

_Self = TypeVar("_Self", bound="Handlers")


class RouterError(Exception):
    """The router cannot be reached, or has stopped making sense."""


class HandlerError(Exception):
    """The router refused a read or a write. The connection stays usable."""


class Handlers(ABC):
    """A router's handlers. Each is named `ELEMENT.NAME`, or just `NAME` if it is global."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def read_bytes(self, handler: str) -> bytes: ...

    @abstractmethod
    def write(self, handler: str, value: str | bytes = b"") -> None: ...

    def read(self, handler: str) -> str:
        return self.read_bytes(handler).decode(errors="replace").strip()

    def elements(self) -> dict[str, str]:
        """The class of each element, by name."""
        return {name: self.read(f"{name}.class") for name in self.read("list").splitlines()[1:]}


class ControlSocket(Handlers):
    """One connection. Click can leave a reply unfinished, so every call has a time-out."""

    def __init__(self, path: Path | str, timeout: float = 5.0) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._socket.settimeout(timeout)
        self._replies = self._socket.makefile("rb")
        try:
            self._socket.connect(str(path))
            if not self._line().startswith("Click::ControlSocket/"):
                raise RouterError(f"{path} is not a control socket")
        except (OSError, RouterError) as error:
            self.close()
            raise RouterError(f"cannot connect to {path}: {error}") from error

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def server_pid(self) -> int:
        credentials = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", credentials)[0])

    def read_bytes(self, handler: str) -> bytes:
        self._call(f"READ {checked_name(handler)}\r\n".encode())
        word, _, size = self._line().partition(" ")
        if word != "DATA" or not size.isdecimal() or int(size) > MAX_DATA:
            raise RouterError("the router's reply has no usable length")
        try:
            data = self._replies.read(int(size))
        except OSError as error:
            raise RouterError(f"the router does not answer: {error}") from error
        if len(data) != int(size):
            raise RouterError("the router closed the connection")
        return data

    def write(self, handler: str, value: str | bytes = b"") -> None:
        data = value.encode() if isinstance(value, str) else value
        self._call(f"WRITEDATA {checked_name(handler)} {len(data)}\r\n".encode() + data)

    def _call(self, request: bytes) -> None:
        try:
            self._socket.sendall(request)
        except OSError as error:
            raise RouterError(f"the router does not answer: {error}") from error
        lines = [self._line()]
        while lines[-1][3:4] == "-":
            lines.append(self._line())
        if not lines[-1].startswith("2"):
            raise HandlerError("\n".join(line[4:] for line in lines))

    def _line(self) -> str:
        try:
            line = self._replies.readline(MAX_LINE)
        except OSError as error:
            raise RouterError(f"the router does not answer: {error}") from error
        if not line.endswith(b"\n"):
            raise RouterError("the router closed the connection")
        return line.decode(errors="replace").rstrip("\r\n")


def checked_name(handler: str) -> str:
    if handler.split() != [handler]:
        raise ValueError(f"{handler!r} is not the name of a handler")
    return handler
