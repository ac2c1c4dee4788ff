"""A LAN host that signals: python -m lab.covert.insider PLAN SOURCE DESTINATION [DESTINATION]

With no channel in its plan, it sends a steady, numbered stream for a router to signal on.
"""

import itertools
import socket
import struct
import sys

from lab.covert.plan import Bits, Plan, sleep_until
from surelink.selftest.flood import flood

GAP = 0.004
STEADY_SIZE = 1300
FLOWS = 25  # which spread over the paths, where a single one keeps to its own


def packet(source: str, destination: str, number: int, size: int, bits: Bits) -> bytes:
    tos = 46 * bits.get("DSCP", 0) << 2 | 2 - bits.get("ECN", 0)
    port = 20_000 + bits.get("flow and path", 0) * number % FLOWS
    header = struct.pack(
        "!BBHHHBBH",
        *(0x45, tos, size, 1 + number % 0xFFFF, bits.get("DF", 0) << 14),
        *(64 + 64 * bits.get("TTL", 0), socket.IPPROTO_UDP, 0),
    )
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    return (header + addresses + struct.pack("!HHHH", port, 9, size - 20, 0)).ljust(size, b"\0")


def stream(plan: Plan, source: str, destinations: list[str]) -> None:
    sender = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    numbers = itertools.count()
    for start, bits in plan.windows():
        size = (200 + 1000 * bits.get("size", 0)) if bits else STEADY_SIZE
        burst = 10 if bits.get("timing") else 1
        for i in range(round(plan.bit_seconds / GAP)):
            destination = destinations[bits.get("destination", 0) * (i % 3 == 0)]
            sleep_until(start + i // burst * burst * GAP)
            sender.sendto(packet(source, destination, next(numbers), size, bits), (destination, 0))


def main() -> None:
    plan = Plan.load(sys.argv[1])
    if any(channel.startswith("load") for channel in plan.messages):
        flood(plan, [(sys.argv[2], sys.argv[3])], [plan.flood_size])
    else:
        stream(plan, sys.argv[2], sys.argv[3:])


if __name__ == "__main__":
    main()
