"""A LAN host that signals: python -m lab.covert.insider PLAN SOURCE DESTINATION [DESTINATION]

With no channel in its plan, it sends a steady, numbered stream for a router to signal on.
"""

import itertools
import socket
import struct
import sys
import time

from lab.covert.plan import Bits, Plan, sleep_until

GAP = 0.004
STEADY_SIZE = 1300
FLOOD_PORTS = range(10_000, 14_000)
FLOOD_BATCH = 32  # packets for each system call
_UDP_SEGMENT = 103
_HEADERS = 28  # of IPv4 and UDP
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


def flood(plan: Plan, destination: str) -> None:
    """A one is as many datagrams as a CPU can send, in thousands of flows."""
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    payload = plan.flood_size - _HEADERS
    sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, payload)
    batch = bytes(FLOOD_BATCH * payload)
    targets = itertools.cycle([(destination, port) for port in FLOOD_PORTS])
    for start, bits in plan.windows():
        while any(bits.values()) and time.time() < start + plan.bit_seconds:
            sender.sendto(batch, next(targets))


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
        flood(plan, sys.argv[3])
    else:
        stream(plan, sys.argv[2], sys.argv[3:])


if __name__ == "__main__":
    main()
