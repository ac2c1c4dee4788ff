"""Mounting a user-level router's handlers as clickfs, over FUSE."""

from __future__ import annotations

import errno
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ppm.clickfs.operations import Operations
from ppm.clickfs.router import Reconnecting
from ppm.handlers import RouterError, tcp_address

DEVICE = "/dev/fuse"
NAME_CACHE_SECONDS = 1  # how long the kernel may remember a name and its mode; never a value

_INSTALL = "run `scripts/setup mount`"


class MountError(Exception):
    """The mount cannot be made. The message says what to do."""


def serve(control: Path, folder: Path, timeout: float = 5.0) -> None:
    """Mounts the router on `folder` until a signal or an unmount. Call it on the main thread.

    `timeout` is how many seconds the router may stay silent before a call fails.
    """
    _check_folder(folder)
    fuse = load_fuse()
    try:
        router = Reconnecting(control if tcp_address(control) else control.absolute(), timeout)
    except RouterError as error:
        raise MountError(f"{error}; start the router, or check its socket's path") from error
    operations = Operations(router, caller=lambda: fuse.fuse_get_context()[2])
    with router, _lent_to_libfuse():
        try:
            fuse.FUSE(
                operations,
                str(folder.resolve()),
                foreground=True,
                nothreads=True,  # keeps a write that is sent on release ahead of the next read
                direct_io=True,
                default_permissions=True,
                entry_timeout=NAME_CACHE_SECONDS,
                attr_timeout=NAME_CACHE_SECONDS,
                fsname="click",
                subtype="clickfs",
            )
        except RuntimeError as error:
            # libfuse reports a signal as a failure too, after unmounting.
            if not operations.started:
                raise MountError(
                    f"cannot mount on {folder}; use a folder that you own, as a user who may mount"
                ) from error


def load_fuse() -> Any:
    """The mfusepy module, or a MountError that says what this machine lacks."""
    os.environ.setdefault("FUSE_LIBRARY_NAME", "fuse3")  # Version 2 hides O_TRUNC from `open`.
    try:
        import mfusepy
    except ImportError as error:
        raise MountError(f"mfusepy is not installed; {_INSTALL}") from error
    except OSError as error:
        raise MountError(f"libfuse 3 is not installed; {_INSTALL}") from error
    if not os.path.exists(DEVICE):
        raise MountError(
            f"{DEVICE} is missing; {_INSTALL} and `modprobe fuse`, or give it to the container"
        )
    if not os.access(DEVICE, os.R_OK | os.W_OK):
        raise MountError(f"this user may not open {DEVICE}; mount as root")
    if os.geteuid() != 0 and not shutil.which("fusermount3"):
        raise MountError(f"fusermount3 is not installed; {_INSTALL}")
    return mfusepy


def _check_folder(folder: Path) -> None:
    unmount = f"run `fusermount3 -u {folder}`"
    try:
        if os.path.ismount(folder.resolve()):
            raise MountError(f"something is mounted on {folder}; choose another, or {unmount}")
        if os.listdir(folder):
            raise MountError(f"{folder} is not empty; choose an empty folder")
    except OSError as error:
        advice = {
            errno.ENOENT: f"{folder} does not exist; create it with mkdir",
            errno.ENOTDIR: f"{folder} is not a directory; choose an empty folder",
            errno.ENOTCONN: f"a dead mount is left on {folder}; {unmount}",
        }
        other = f"cannot use {folder}: {error.strerror}; choose an empty folder that you own"
        raise MountError(advice.get(error.errno or 0, other)) from error


@contextmanager
def _lent_to_libfuse() -> Iterator[None]:
    """libfuse changes directory, and unmounts only on signals that it finds at their default."""
    directory = os.open(".", os.O_PATH)
    before = {n: signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        os.fchdir(directory)
        os.close(directory)
