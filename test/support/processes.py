"""Watching and holding up other processes."""

import os
import signal
import time
from pathlib import Path

from lab.node import wait_for


def _state(stat_file):
    try:
        return stat_file.read_text().rpartition(") ")[2][0]
    except OSError:
        return None


def is_gone(pid):
    return _state(Path(f"/proc/{pid}/stat")) in (None, "Z")


def stall(pid, seconds):
    """Stops all of its threads for at least that long."""
    os.kill(pid, signal.SIGSTOP)
    try:
        threads = list(Path(f"/proc/{pid}/task").glob("*/stat"))
        wait_for(lambda: all(_state(thread) in (None, "T") for thread in threads), "the stop")
        time.sleep(seconds)
    finally:
        os.kill(pid, signal.SIGCONT)
