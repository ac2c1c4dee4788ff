"""Keeping a child process from reading some files, with Landlock.

Landlock can only grant. So in each folder on the way to a hidden file, it grants all other entries.
What is added to those folders later cannot be read either.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446  # system calls
_READ_FILE, _BENEATH, _ASK_VERSION = 1 << 2, 1, 1
_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments))
    return int(_libc.syscall(*words))


def is_possible() -> bool:
    return _call(_CREATE, 0, 0, _ASK_VERSION) > 0


def _others(hidden: set[Path]) -> Iterator[Path]:
    above = {folder for file in hidden for folder in file.parents}
    # Python's own folders are named too, since one on the way to them may not be listable.
    entries = {Path(os.path.realpath(p)) for p in (sys.prefix, sys.base_prefix, *sys.path) if p}
    for folder in above - hidden:
        with suppress(OSError):
            entries.update(folder.iterdir())
    return (entry for entry in entries - above - hidden if hidden.isdisjoint(entry.parents))


@contextmanager
def hiding(files: Iterable[Path]) -> Iterator[int | None]:
    """Rules for `enter`; none if there is nothing to hide, or the kernel has no Landlock."""
    hidden = {Path(os.path.realpath(file)) for file in files}
    if not hidden or (rules := _call(_CREATE, struct.pack("Q", _READ_FILE), 8, 0)) < 0:
        yield None
        return
    try:
        for path in _others(hidden):
            with suppress(OSError):
                entry = os.open(path, os.O_PATH | os.O_NOFOLLOW)
                _call(_ADD_RULE, rules, _BENEATH, struct.pack("=Qi", _READ_FILE, entry), 0)
                os.close(entry)
        yield rules
    finally:
        os.close(rules)


def enter(rules: int) -> None:
    """For good. The process must already have given up gaining privileges."""
    if _call(_RESTRICT, rules, 0) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
