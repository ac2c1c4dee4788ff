"""A capture's bytes, a chunk at a time, and the frames that a chunk holds."""

from __future__ import annotations

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import cast

import numpy as np

from surelink.audit.packets import Integers
from surelink.errors import SurelinkError

CHUNK = 4 << 20  # bytes read at a time
MAX_BATCH = 1 << 15  # frames; decoding takes some 500 bytes for each
NO_TIME = -1


@dataclass(frozen=True)
class Frames:
    data: bytes
    start: Integers  # in `data`
    captured: Integers
    length: Integers  # on the wire
    time: Integers  # nanoseconds, or NO_TIME
    link: Integers  # a LINKTYPE_ number


def numbers(data: bytes, kind: str, places: Integers) -> Integers:
    """The number of that NumPy type at each place, aligned or not. A place past the end gives
    some other number, for the caller to mask."""
    data = data.ljust(8, b"\0")
    count = len(data) - np.dtype(kind).itemsize + 1
    view = np.ndarray((count,), kind, data, strides=(1,))
    return view[np.minimum(places, count - 1)].astype(np.int64)


class Source:
    """`data` is what has been read and not yet consumed."""

    def __init__(self, name: str, file: BufferedIOBase) -> None:
        self.name = name
        self.data = b""
        self.cut_short = False
        self._file = file
        self._consumed = 0

    def read_more(self) -> bool:
        parts, wanted = [self.data], CHUNK
        try:
            while wanted and (part := self._file.read1(wanted)):
                parts.append(part)
                wanted -= len(part)
        except EOFError:
            self.cut_short = True
        self.data = b"".join(parts)
        return wanted < CHUNK

    def has(self, count: int) -> bool:
        while len(self.data) < count:
            if not self.read_more():
                return False
        return True

    def consume(self, count: int) -> None:
        self.data = self.data[count:]
        self._consumed += count

    def corrupt(self, place: int, problem: str) -> SurelinkError:
        return SurelinkError(f"{self.name} is corrupt at byte {self._consumed + place}: {problem}")


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    """`-` is standard input. Either may be gzipped."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if piped and (sys.stdin is None or sys.stdin.isatty()):
        raise SurelinkError("pipe a capture to standard input, or name a file")
    try:
        with ExitStack() as stack:
            file = cast(BufferedReader, sys.stdin.buffer) if piped else path.open("rb")
            if not piped:
                stack.enter_context(file)
            zipped = file.peek(1).startswith(b"\x1f")
            yield Source(name, stack.enter_context(gzip.GzipFile(fileobj=file)) if zipped else file)
    except (gzip.BadGzipFile, zlib.error) as error:
        raise SurelinkError(f"{name} is a corrupt gzip file: {error}") from None
    except OSError as error:
        raise SurelinkError(f"cannot read {name}: {error.strerror}") from None
