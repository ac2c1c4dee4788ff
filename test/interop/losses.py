"""What the tunnel has lost: as the two LANs see it, and as our gateway counts it."""

import ipaddress
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from lab.capture import Capture
from lab.gateway import Router
from lab.network import Port

# Linux waits a second for a missing cell, and nothing else holds a packet as long.
LAST_ARRIVAL = 5.0


def drops(gateway: Router) -> dict[str, int]:
    """By element and reason. What the host says on any new device is not for the tunnel."""
    with gateway.handlers() as handlers:
        counts = {
            f"{element}.{reason}": int(count)
            for element in handlers.elements()
            if "drop_details" in handlers.read(f"{element}.handlers").split()
            for reason, count, _ in map(
                str.split, handlers.read(f"{element}.drop_details").splitlines()
            )
            if reason != "link_local"
        }
    lost = sum(map(int, gateway.read("TFCUnpad", "lost")))
    return counts | {"lost cells": lost} if lost else counts


@contextmanager
def no_packet_lost(a: Port, b: Port) -> Iterator[None]:
    """Captures at both hosts, and requires that each got just the packets that the other sent.

    So a segment that TCP had to send again still counts as lost, and a duplicate fails too.
    """
    with Capture(a) as at_a, Capture(b) as at_b:
        yield
        deadline = time.monotonic() + LAST_ARRIVAL
        while True:
            ways = {
                f"to {b.node.name}": (_packets(at_a, b), _packets(at_b, b)),
                f"to {a.node.name}": (_packets(at_b, a), _packets(at_a, a)),
            }
            faults = {
                f"{fault} on the way {way}": packets.total()
                for way, (sent, got) in ways.items()
                for fault, packets in (("lost", sent - got), ("added", got - sent))
                if packets
            }
            if not faults or time.monotonic() > deadline:
                break
            time.sleep(0.1)
    totals = {way: sent.total() for way, (sent, _) in ways.items()}
    print("Inner packets:", totals)
    for sent, got in ways.values():
        for fault, packets in (("Lost", sent - got), ("Added", got - sent)):
            for packet in list(packets)[:4]:
                print(f"{fault}: {len(packet)} bytes, {packet[:72].hex()} to {packet[-8:].hex()}")
    assert faults == {} and all(totals.values()), totals


def _packets(capture: Capture, host: Port) -> Counter[bytes]:
    """The TCP and UDP packets for that host, from their addresses on. Routers change the rest."""
    addresses = {v: ipaddress.ip_address(host.address(v)).packed for v in (4, 6)}
    found: Counter[bytes] = Counter()
    for packet in (frame.data for frame in capture.frames[:]):
        version = packet[0] >> 4
        protocol, start = (packet[9], 12) if version == 4 else (packet[6], 8)
        size = len(addresses[version])
        if protocol in (6, 17) and packet[start + size : start + 2 * size] == addresses[version]:
            found[packet[start:]] += 1
    return found
