"""The lock that keeps a name to one running gateway."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from surelink import runtime
from surelink.errors import SurelinkError
from surelink.status import host_state

PREDECESSOR_TIMEOUT = 1.0  # for a killed gateway's lock and device to go


def is_held(folder: Path) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(lock)


@contextmanager
def hold(name: str) -> Iterator[Path]:
    """An empty folder that only this process uses, and only its user can enter."""
    folder = runtime.folder(name)
    locks: list[int] = []

    def try_lock() -> bool:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(
                os.fstat(lock), folder.stat()
            ):  # its last owner may have removed it
                locks.append(lock)
                return True
        except (BlockingIOError, FileNotFoundError):
            pass
        os.close(lock)
        return False

    try:
        if not wait_for_predecessor(try_lock):
            raise SurelinkError(f"{name} is already running; see `surelink status {name}`")
    except OSError as error:
        fix = "run this as root, or name a folder of your own in SURELINK_RUN_DIR"
        raise SurelinkError(f"cannot use {folder}: {error.strerror}; {fix}") from None
    try:
        for stale in (folder / "control", folder / host_state.SOCKET, *folder.glob("*.endpoints")):
            stale.unlink(missing_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(locks[0])


def wait_for_predecessor(condition: Callable[[], bool]) -> bool:
    """Whether the condition comes to hold in the time that a killed gateway takes to go."""
    deadline = time.monotonic() + PREDECESSOR_TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
