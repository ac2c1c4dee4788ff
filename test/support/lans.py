"""Traffic between the two LANs of the two_sites topology."""

import random
import re
import socket
import time

from lab.capture import Capture
from lab.node import PATIENCE, wait_for
from lab.traffic import family_of, transfer

HOST_B = {4: "10.2.0.2", 6: "fd00:2::2"}


def assert_tcp_crosses(network, version=4, size=300_000):
    data = random.Random(size).randbytes(size)
    assert transfer(network["host_a"], network["host_b"], HOST_B[version], data) == data


def udp_crosses(network, address=HOST_B[4], size=100, timeout=PATIENCE):
    """Tries every 20 ms until a datagram has gone from host A to host B and back."""
    message = random.randbytes(size)
    with (
        network["host_a"].socket(family_of(address), socket.SOCK_DGRAM) as client,
        network["host_b"].socket(family_of(address), socket.SOCK_DGRAM) as server,
    ):
        server.bind((address, 0))
        server.settimeout(0.01)
        client.settimeout(0.01)
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            client.sendto(message, server.getsockname())
            try:
                server.sendto(*server.recvfrom(65535))
                return client.recv(65535) == message
            except TimeoutError:
                continue
    return False


def answered_in(output):
    """The numbers of the pings that were answered, in the order of the answers."""
    return [int(number) for number in re.findall(r"icmp_seq=(\d+) ttl=", output)]


def pings(source, address, count=1, *options):
    """Pings until `count` are answered, however late, and returns the output."""
    command = ("ping", "-n", "-c", count, "-i", 0.02, "-w", int(PATIENCE), *options, address)
    return source.run(*command, check=False, timeout=2 * PATIENCE).stdout


def assert_pings_cross(source, address, count=3):
    assert answered_in(pings(source, address, count))[:count] == list(range(1, count + 1))


def cells_on_schedule(gateway, port, outgoing, gap, work):
    """Returns the gateway's packets during the work, and checks that it has a slot every `gap`.

    A busy machine can make a gateway miss slots, but the gateway counts those. So there are never
    more packets than slots, and each slot is either filled or counted.
    """
    at_the_edges = 3  # slots that were planned before the capture began, or as it ends

    def missed():
        return int(gateway.read("SlotScheduler", "missed_slots")[0])

    def sent():
        return [frame for frame in wan.frames if frame.outgoing == outgoing]

    missed_before, began = missed(), time.time()
    with Capture(port, snap=64) as wan:
        work()
        wait_for(lambda: len(sent()) >= 200, "200 cells")
    cells = sent()
    assert len(cells) <= (cells[-1].time - began) / gap + at_the_edges
    unfilled = (cells[-1].time - cells[0].time) / gap - len(cells) - at_the_edges
    wait_for(lambda: missed() - missed_before >= unfilled, f"{unfilled:.0f} slots to be counted")
    return cells


def block(node, rule, hook="forward"):
    node.run(
        *("nft", "-f", "-"),
        script=f"table inet t {{ chain c {{ type filter hook {hook} priority 0; "
        f"{rule} drop; }}; }}",
    )


def unblock(node):
    node.run("nft", "flush", "ruleset")
