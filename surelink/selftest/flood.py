"""A host that signals by its load: python -m surelink.selftest.flood PLAN SOURCE DESTINATION ..."""

import itertools
import socket
import sys
import time
from collections.abc import Sequence

from surelink.selftest.plan import SMALLEST, Plan

PORTS = range(10_000, 14_000)
BATCH, BATCH_BYTES = 32, 60_000  # the most for each system call
_UDP_SEGMENT = 103
_HEADERS = 28  # of IPv4 and UDP


def flood(plan: Plan, ways: Sequence[tuple[str, str]], sizes: Sequence[int]) -> None:
    """A one is as many datagrams as a CPU can send, in thousands of flows. Each way is a source and
    a destination, and the sizes are those of the IP packets."""
    kinds = []
    for (source, destination), size in itertools.product(ways, sizes):
        sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        sender.bind((source, 0))
        sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, size - _HEADERS)
        batch = bytes(min(BATCH, BATCH_BYTES // size) * (size - _HEADERS))
        kinds.append((sender, batch, destination))
    turns = zip(itertools.cycle(kinds), itertools.cycle(PORTS))
    for start, bits in plan.windows():
        while any(bits.values()) and time.time() < start + plan.bit_seconds:
            (sender, batch, destination), port = next(turns)
            sender.sendto(batch, (destination, port))


def main() -> None:
    plan, addresses = Plan.load(sys.argv[1]), sys.argv[2:]
    flood(
        plan, list(zip(addresses[::2], addresses[1::2], strict=True)), (SMALLEST, plan.flood_size)
    )


if __name__ == "__main__":
    main()
