"""An open handler file: the snapshot that it reads, or the one value that it writes."""

from __future__ import annotations

import errno

from ppm.clickfs.tree import Handler
from ppm.handlers import Handlers

MAX_VALUE = 65536  # the most that a control socket takes for one write


class OpenFile:
    def __init__(self, router: Handlers, handler: Handler) -> None:
        self._router = router
        self._handler = handler
        self.exact = False  # set by the client that wants no newline added or removed

    @property
    def _text(self) -> bool:
        return not (self.exact or self._handler.raw)


class Reader(OpenFile):
    snapshot: bytes | None = None

    def read(self, size: int, offset: int, room: int) -> bytes:
        """Calls the handler the first time, and keeps the result if it fits in `room` bytes."""
        if self.snapshot is None:
            data = self._router.read_bytes(self._handler.name)
            if self._text and data and not data.endswith(b"\n"):
                data += b"\n"
            if len(data) > room:
                raise OSError(errno.ENOMEM, "open files hold too much data")
            self.snapshot = data
        return self.snapshot[offset : offset + size]


class Writer(OpenFile):
    """Collects a value, and sends it at most once.

    A shell ignores errors from close(2), so a line for a text handler is sent from write(2).
    Anything else waits for the end. FUSE reports the closing of every copy of a descriptor alike,
    and the last one again as a release, which is too late to fail. So the end is taken to be the
    opener's first close after some data: a shell closes one copy before it writes, and its
    children close theirs while more may follow.
    """

    def __init__(self, router: Handlers, handler: Handler, opener: int) -> None:
        super().__init__(router, handler)
        self._opener = opener
        self._value = bytearray()
        self._done = False

    @property
    def _takes_lines(self) -> bool:
        """Whether a line is a whole value. One line of a graph or a configuration is not."""
        return self._text and self._handler.name.rpartition(".")[2] != "config"

    def write(self, data: bytes, offset: int) -> None:
        if self._done:
            raise OSError(errno.EALREADY, "an open file takes one value")
        if offset != len(self._value):
            self._done = True
            raise OSError(errno.ESPIPE, "a value is written from start to end")
        if offset + len(data) > MAX_VALUE:
            self._done = True
            raise OSError(errno.EFBIG, f"a value has at most {MAX_VALUE} bytes")
        self._value += data
        if self._takes_lines and data.endswith(b"\n") and self._value.count(b"\n") == 1:
            self._send()

    def abandon(self) -> None:
        self._done = True

    def flush(self, closer: int) -> None:
        if closer == self._opener and (self._value or self.exact):
            self._send()

    def release(self) -> None:
        # `: > reset` presses a button, but `cat absent > hotconfig` must not empty the router.
        if self._value or self._takes_lines:
            self._send()

    def _send(self) -> None:
        if not self._done:
            self._done = True
            value = bytes(self._value)
            self._router.write(
                self._handler.name, value.removesuffix(b"\n") if self._text else value
            )
