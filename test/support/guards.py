"""What passes beside gateway A's tunnel in the two_sites topology, and what A says of it."""

import os
import socket
from contextlib import suppress

from lab.capture import Capture
from lab.node import wait_for
from lab.traffic import family_of
from support.lans import HOST_B

SECRET = b"not for the WAN"
FAR_HOSTS = tuple(HOST_B.values())
FULL = "0.0.0.0/0, ::/0"


def send(node, address, port=9, source=None):
    """Returns once the neighbours' kernels have dealt with the datagram. Each CPU works through
    what its devices receive in order, so one that follows on the loopback device shows that."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        with (
            node.socket(family_of(address), socket.SOCK_DGRAM) as sender,
            node.socket(socket.AF_INET, socket.SOCK_DGRAM) as follower,
        ):
            follower.bind(("127.0.0.1", 0))
            if source:
                sender.bind((source, 0))
            with suppress(OSError):  # a guard on the node itself refuses it at once
                sender.sendto(SECRET, (address, port))
            follower.sendto(b"", follower.getsockname())
            follower.recv(1)
    finally:
        os.sched_setaffinity(0, cpus)


def lure(network):
    """The router answers for the far hosts, and no packet has to wait for a neighbour."""
    network["router"].ip(*(f"address add {host} dev gateway_a" for host in HOST_B.values()))
    network.route("router", "gateway_a", "10.1.0.0/24", "fd00:1::/64")
    for address in HOST_B.values():
        network["host_a"].run("ping", "-c1", address)


def in_the_clear(network, addresses=FAR_HOSTS, port=9):
    """How many datagrams from the LAN and from the gateway itself reach the WAN."""
    with Capture(network.port("router", "gateway_a")) as wan:
        for node in ("host_a", "gateway_a"):
            for address in addresses:
                send(network[node], address, port)
    return sum(SECRET in frame.data for frame in wan.frames if not frame.outgoing)


def warnings(gateway):
    return {warning["code"]: warning["message"] for warning in gateway.status()["warnings"]}


def await_repair(gateway, part, count=1):
    wait_for(lambda: gateway.status()["host"]["repairs"][part] >= count, f"the {part}'s repair")
    assert f"its {part}; repaired" in gateway.log
