"""Reaching a router's handlers through a clickfs directory: the kernel's, or `surelink mount`'s."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from ppm.handlers import MAX_DATA, ControlSocket, HandlerError, Handlers, RouterError, checked_name

# Click's CLICK_LLRPC_RAW_HANDLER: on this open file, no newline is added or removed.
RAW_IOCTL = 0x8011
# Click's CLICK_LLRPC_ABANDON_HANDLER: closing this file does not call the write handler.
ABANDON_IOCTL = 0x8012
# What a mount answers while it cannot reach its router.
ROUTER_DOWN = errno.EHOSTDOWN

_GONE = {ROUTER_DOWN, errno.ENOTCONN, errno.ECONNABORTED, errno.ENODEV}
_CHUNK = 65536


def connect(path: Path | str) -> Handlers:
    """The handlers behind a clickfs directory or a control socket."""
    return ClickFs(path) if os.path.isdir(path) else ControlSocket(path)


class ClickFs(Handlers):
    """Nothing stays open between calls, so it works again as soon as the router is back."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = Path(folder).absolute()
        self._closed = False
        try:
            self.read_bytes("version")
        except HandlerError as error:
            raise RouterError(f"cannot use {self._folder}: {error}") from error

    def close(self) -> None:
        self._closed = True

    def read_bytes(self, handler: str) -> bytes:
        data = bytearray()
        with self._opened(handler, os.O_RDONLY) as file:
            while chunk := os.read(file.fileno(), _CHUNK):
                data += chunk
                if len(data) > MAX_DATA:
                    raise RouterError(f"{handler} is longer than {MAX_DATA} bytes")
        return bytes(data)

    def write(self, handler: str, value: str | bytes = b"") -> None:
        data = value.encode() if isinstance(value, str) else value
        with self._opened(handler, os.O_WRONLY | os.O_TRUNC) as file:
            try:
                while data:
                    data = data[os.write(file.fileno(), data) :]
            except BaseException:
                _ioctl(file, ABANDON_IOCTL)
                raise

    @contextmanager
    def _opened(self, handler: str, flags: int) -> Iterator[FileIO]:
        """The handler's file. Closing it is what calls a write handler, so that can fail too."""
        if self._closed:
            raise RouterError(f"{self._folder} has been closed")
        path = self._folder / _file_of(handler)
        try:
            descriptor = os.open(path, flags | os.O_NOFOLLOW)
            with FileIO(descriptor, "r" if flags == os.O_RDONLY else "w") as file:
                _ioctl(file, RAW_IOCTL)
                yield file
        except OSError as error:
            if error.errno in _GONE:
                raise RouterError(f"no router answers at {self._folder}") from error
            if not os.path.isdir(self._folder / ".h"):
                raise RouterError(f"no clickfs is mounted on {self._folder}") from error
            raise HandlerError(f"{handler}: {error.strerror}") from error


def _ioctl(file: FileIO, command: int) -> None:
    try:
        fcntl.ioctl(file, command)
    except OSError as error:
        if error.errno != errno.ENOTTY:  # An ordinary file needs neither.
            raise


def _file_of(handler: str) -> str:
    """The handler's path under `.h`, where no element of the same name can hide it."""
    element, dot, name = checked_name(handler).partition(".")
    if not dot:
        element, name = "", handler
    folders = element.split("/") if element not in ("", "0") else []
    if any(not part or part[0] == "." or "/" in part or "\0" in part for part in [*folders, name]):
        raise HandlerError(f"no handler is named {handler!r}")
    if folders and element.isdecimal():  # ControlSocket counts elements from 1, clickfs from 0.
        return f".e/{int(element) - 1}/{name}"
    return "/".join([*folders, ".h", name])
