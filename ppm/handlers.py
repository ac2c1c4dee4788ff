"""Reading and writing a router's handlers, and Click's ControlSocket protocol for doing so."""

from __future__ import annotations

import math
import os
import re
import socket
import struct
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar

MAX_LINE = 65536
MAX_DATA = 64 << 20

_Self = TypeVar("_Self", bound="Handlers")


class RouterError(Exception):
    """The router cannot be reached, or has stopped making sense."""


class SimulationOver(RouterError):
    """A router in simulated time has come to its end."""


class HandlerError(Exception):
    """The router refused a read or a write. The connection stays usable."""


class Handlers(ABC):
    """A router's handlers. Each is named `ELEMENT.NAME`, or just `NAME` if it is global.

    Whoever follows a router keeps time by it, since that may be simulated.
    """

    simulated = False
    seed: int | None = None  # of a simulation that is to be repeatable

    def time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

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
        names = self.read("list").splitlines()[1:]
        return {name: sys.intern(self.read(f"{name}.class")) for name in names}


def tcp_address(router: Path | str) -> tuple[str, int] | None:
    """For HOST:PORT, [IPV6]:PORT and tcp://HOST:PORT, unless a file has that name."""
    found = re.fullmatch(r"(?:tcp://?)?(?:\[([^]/]+)\]|([^:/]+)):([0-9]{1,5})", str(router))
    if not found or int(found[3]) > 65535 or os.path.lexists(router):
        return None
    return found[1] or found[2], int(found[3])


def _connect(router: Path | str, timeout: float) -> socket.socket:
    if address := tcp_address(router):
        made = socket.create_connection(address, timeout)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made
    made = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    made.settimeout(timeout)
    try:
        made.connect(str(router))
    except OSError:
        made.close()
        raise
    return made


class ControlSocket(Handlers):
    """One connection, to a UNIX socket or a TCP port, of a ControlSocket or a SurelinkLockstep.
    Click can leave a reply unfinished, so every call has a time-out."""

    def __init__(self, path: Path | str, timeout: float = 5.0) -> None:
        try:
            self._socket = _connect(path, timeout)
        except (OSError, UnicodeError) as error:
            raise RouterError(f"cannot connect to {path}: {error}") from error
        self._replies = self._socket.makefile("rb")
        try:
            greeting = re.match(r"Click::ControlSocket/\S*( lockstep)?( [0-9]+)?", self._line())
            if not greeting:
                raise RouterError(f"{path} is not a control socket")
            self.simulated = bool(greeting[1])
            self.seed = int(greeting[2]) if greeting[2] else None
            self._start = self._now = self._run(0) if self.simulated else 0
        except RouterError as error:
            self.close()
            raise RouterError(f"cannot connect to {path}: {error}") from error

    def time(self) -> float:
        return self._now / 10**9 if self.simulated else super().time()

    def monotonic(self) -> float:
        return (self._now - self._start) / 10**9 if self.simulated else super().monotonic()

    def sleep(self, seconds: float) -> None:
        if self.simulated:
            self._now = self._run(max(math.ceil(round(seconds * 1e6, 3)), 1) * 1000)
        else:
            super().sleep(seconds)

    def _run(self, nanoseconds: int) -> int:
        """A heavy graph may take any time over it."""
        timeout = self._socket.gettimeout()
        self._socket.settimeout(None)
        try:
            return int(self._call(f"RUN {nanoseconds}\r\n".encode()))
        except (RouterError, HandlerError, ValueError) as error:
            raise SimulationOver("the simulation is over") from error
        finally:
            self._socket.settimeout(timeout)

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

    def _call(self, request: bytes) -> str:
        try:
            self._socket.sendall(request)
        except OSError as error:
            raise RouterError(f"the router does not answer: {error}") from error
        lines = [self._line()]
        while lines[-1][3:4] == "-":
            lines.append(self._line())
        if not lines[-1].startswith("2"):
            raise HandlerError("\n".join(line[4:] for line in lines))
        return lines[-1][4:]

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
