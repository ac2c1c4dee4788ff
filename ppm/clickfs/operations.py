"""The file system calls of a mount, with the names and arguments that mfusepy gives them."""

from __future__ import annotations

import errno
import itertools
import logging
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ppm.clickfs.client import ABANDON_IOCTL, RAW_IOCTL, ROUTER_DOWN
from ppm.clickfs.files import Reader, Writer
from ppm.clickfs.tree import Handler, Tree
from ppm.handlers import MAX_DATA, HandlerError, Handlers, RouterError

MAX_OPEN_FILES = 256
MAX_SNAPSHOT_BYTES = 4 * MAX_DATA  # of all open files together

_log = logging.getLogger(__name__)


class Operations:
    """For one thread. `caller` gives the id of the process whose call is being served."""

    use_ns = True

    def __init__(self, router: Handlers, caller: Callable[[], int]) -> None:
        self._router = router
        self._caller = caller
        self._tree = Tree(router)
        self._files: dict[int, Reader | Writer] = {}
        self._numbers = itertools.count(1)
        self.started = False

    def init(self, _path: str) -> None:
        self.started = True

    def getattr(self, path: str, _number: int | None = None) -> dict[str, int]:
        with _as_errno(path):
            entry = self._tree.entry(path)
        return {
            "st_mode": _mode(entry),
            "st_nlink": 1,
            "st_uid": os.getuid(),
            "st_gid": os.getgid(),
            **dict.fromkeys(["st_atime", "st_mtime", "st_ctime"], time.time_ns()),
        }

    def readdir(self, path: str, _number: int) -> list[str]:
        with _as_errno(path):
            return [".", "..", *self._tree.entries(path)]

    def create(self, _path: str, _mode: int) -> int:
        raise OSError(errno.ENOENT, "no such handler")

    def open(self, path: str, flags: int) -> int:
        if len(self._files) >= MAX_OPEN_FILES:
            raise OSError(errno.ENFILE, "too many open files")
        with _as_errno(path):
            handler = self._tree.entry(path)
        if handler is None:
            raise OSError(errno.EISDIR, "an element has taken this name")
        number = next(self._numbers)
        purpose = flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
        if purpose == os.O_RDONLY and handler.readable:
            self._files[number] = Reader(self._router, handler)
        elif purpose == os.O_WRONLY | os.O_TRUNC and handler.writable:
            self._files[number] = Writer(self._router, handler, self._caller())
        else:
            raise OSError(errno.EACCES, "the handler cannot be opened that way")
        return number

    def ioctl(self, _path: str, command: int, _argument: object, number: int, *_: object) -> None:
        file = self._files.get(number)
        if command == RAW_IOCTL and file:
            file.exact = True
        elif command == ABANDON_IOCTL and isinstance(file, Writer):
            file.abandon()
        else:
            raise OSError(errno.ENOTTY, "no such ioctl")

    def read(self, path: str, size: int, offset: int, number: int) -> bytes:
        file = self._files[number]
        assert isinstance(file, Reader)
        held = sum(len(f.snapshot or b"") for f in self._files.values() if isinstance(f, Reader))
        with _as_errno(path):
            return file.read(size, offset, MAX_SNAPSHOT_BYTES - held)

    def write(self, path: str, data: bytes, offset: int, number: int) -> int:
        file = self._files[number]
        assert isinstance(file, Writer)
        with _as_errno(path):
            file.write(data, offset)
        return len(data)

    def flush(self, path: str, number: int) -> None:
        if isinstance(file := self._files[number], Writer):
            with _as_errno(path):
                file.flush(self._caller())

    def release(self, path: str, number: int) -> None:
        if isinstance(file := self._files.pop(number), Writer):
            with _as_errno(path):
                file.release()


def _mode(entry: Handler | None) -> int:
    if entry is None:
        return stat.S_IFDIR | stat.S_IRUSR | stat.S_IXUSR
    return stat.S_IFREG | stat.S_IRUSR * entry.readable | stat.S_IWUSR * entry.writable


@contextmanager
def _as_errno(path: str) -> Iterator[None]:
    """A system call fails with only a number, so the router's reason goes to the log."""
    try:
        yield
    except HandlerError as error:
        _log.warning("%s: %s", path, error)
        raise OSError(errno.EINVAL, str(error)) from error
    except RouterError as error:
        raise OSError(ROUTER_DOWN, str(error)) from error
