"""Capturing the headers on a node's device, with dumpcap."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from surelink import process
from surelink.host.cpus import outrank_load
from surelink.selftest.node import Node, NodeError, wait_for


@contextmanager
def recording(node: Node, device: str, wanted: str, path: Path) -> Iterator[Path]:
    """`wanted` is a capture filter. A capture with holes is an error, since load makes them."""
    log = path.with_suffix(".log")
    with path.open("wb") as file, log.open("w") as messages:
        child = node.spawn(
            *("dumpcap", "-q", "-i", device, "-f", wanted, "-s", 96, "-B", 32, "-w", "-"),
            stdout=file,
            stderr=messages,
        )
    wait_for(lambda: path.stat().st_size or child.poll() is not None, "dumpcap to start")
    if child.poll() is None:
        outrank_load(child.pid)
        yield path
    if child.poll() is not None:
        raise NodeError(f"dumpcap has stopped: {log.read_text().strip()}")
    process.stop(child, 10)
    if lost := re.search(r"received/dropped.*: \d+/([1-9]\d*) ", log.read_text()):
        raise NodeError(f"dumpcap could not keep up, and lost {lost[1]} packets")
