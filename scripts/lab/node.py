"""One host of the testbed. `surelink selftest` uses the same."""

from surelink.selftest.node import (
    PATIENCE,
    Node,
    ignore_interrupts,
    inside,
    interrupt_once,
    wait_for,
)
from surelink.selftest.node import NodeError as LabError

__all__ = [
    "PATIENCE",
    "LabError",
    "Node",
    "ignore_interrupts",
    "inside",
    "interrupt_once",
    "wait_for",
]
