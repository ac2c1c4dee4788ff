"""The CPU that strict timing reserves for the sender thread."""

import os
from pathlib import Path

ISOLATED = Path("/sys/devices/system/cpu/isolated")


def keep_off(cpu: int) -> None:
    """This process, and those that it starts from now on."""
    if others := os.sched_getaffinity(0) - {cpu}:
        os.sched_setaffinity(0, others)


def is_isolated(cpu: int) -> bool:
    try:
        spans = [part.partition("-") for part in ISOLATED.read_text().strip().split(",") if part]
    except OSError:
        return False
    return any(int(first) <= cpu <= int(last or first) for first, _, last in spans)
