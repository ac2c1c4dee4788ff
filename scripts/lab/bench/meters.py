"""What processes and devices have used so far."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lab.network import Port
from lab.node import Node


def threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    parents: dict[int, int] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def _name(thread: Path) -> str:
    return (thread / "comm").read_text().strip()


def thread_names(pid: int) -> list[str]:
    return [_name(thread) for thread in threads(pid)]


def cpu_seconds(pids: Iterable[int], without: str = "") -> float:
    """With what the kernel did in their system calls, forwarding included. `without` names a
    thread."""
    counted = (thread for pid in pids for thread in threads(pid) if _name(thread) != without)
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in counted) / 1e9


def _mean_over_cpus(*columns: int) -> float:
    words = Path("/proc/stat").read_text().split()
    ticks = sum(int(words[column]) for column in columns)
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def stolen_seconds() -> float:
    """For which a hypervisor has kept a CPU from running, as a mean over the CPUs."""
    return _mean_over_cpus(8)


def idle_seconds() -> float:
    """For which a CPU had nothing to run, as a mean over the CPUs."""
    return _mean_over_cpus(4, 5)


def _resident(pids: Iterable[int], field: str) -> int:
    lines = (line for p in pids for line in Path(f"/proc/{p}/smaps_rollup").read_text().split("\n"))
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024


def memory(pids: Iterable[int]) -> int:
    """Resident bytes. A shared page counts in equal parts for each of its processes."""
    return _resident(pids, "Pss")


def private_memory(pids: Iterable[int]) -> int:
    """Heaps and stacks, whatever other processes come and go."""
    return _resident(pids, "Anonymous")


def _table(node: Node, name: str) -> list[list[str]]:
    with node.entered():
        return [
            line.split() for line in Path("/proc/thread-self/net", name).read_text().split("\n")
        ]


def received_bytes(port: Port) -> int:
    return next(int(row[1]) for row in _table(port.node, "dev") if row[:1] == [f"{port.device}:"])


def received_datagrams(node: Node) -> int:
    """That have reached a UDP socket, whether or not it had room."""
    names, values = (row for row in _table(node, "snmp") if row[:1] == ["Udp:"])
    return sum(int(values[names.index(name)]) for name in ("InDatagrams", "RcvbufErrors"))


def per_second(seconds: float, *counters: Callable[[], float]) -> list[float]:
    """How fast each counter rises, over that time."""
    before = [(counter(), time.monotonic()) for counter in counters]
    time.sleep(seconds)
    return [
        (counter() - value) / (time.monotonic() - start)
        for counter, (value, start) in zip(counters, before, strict=True)
    ]
