"""Giving up the capabilities of root that a gateway does not need."""

import ctypes
import os
import resource
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

DAC_OVERRIDE, NET_BIND_SERVICE, NET_ADMIN, SYS_NICE = 1, 10, 12, 23
OF_GATEWAY = frozenset({NET_BIND_SERVICE, NET_ADMIN, SYS_NICE})

_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_VERSION = 0x20080522
_Sets = ctypes.c_uint32 * 6  # effective, permitted and inheritable; the low half, then the high
_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, sets: "ctypes.Array[ctypes.c_uint32]") -> None:
    if getattr(_libc, function)((ctypes.c_uint32 * 2)(_VERSION, 0), sets) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def held() -> set[int]:
    _call("capget", sets := _Sets())
    return {bit for bit in range(32) if sets[1] >> bit & 1}


def keep_only(wanted: Iterable[int]) -> None:
    """For good: no program that this process starts gets the others back, even as root."""
    _call("capget", sets := _Sets())
    mask = sum(1 << bit for bit in set(wanted))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _call("capset", _Sets(*(old & mask for old in sets[:3]), 0, 0, 0))


def needed(port: int, files: Iterable[Path]) -> set[int]:
    """Root's say over files is kept only if another user has one of these, or a folder above."""
    low_port = {NET_BIND_SERVICE} if 0 < port < 1024 else set()
    owners = set()
    for file in set(files):
        for path in (file.absolute(), Path(os.path.realpath(file))):
            for step in (path, *path.parents):
                with suppress(OSError):
                    owners.add(step.stat().st_uid)
    foreign = {DAC_OVERRIDE} if owners - {0, os.geteuid()} else set()
    return {NET_ADMIN, SYS_NICE} | low_port | foreign


def forbid_core_dumps() -> None:
    """For a process that is about to read a secret."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_PR_SET_DUMPABLE, 0)
