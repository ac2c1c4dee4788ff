"""Traffic between the two LANs of the two_sites topology."""

import random
import socket
import time

from lab.traffic import family_of, transfer

HOST_B = {4: "10.2.0.2", 6: "fd00:2::2"}


def assert_tcp_crosses(network, version=4, size=300_000):
    data = random.Random(size).randbytes(size)
    assert transfer(network["host_a"], network["host_b"], HOST_B[version], data) == data


def udp_crosses(network, address=HOST_B[4], size=100, timeout=5.0):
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


def block(node, rule, hook="forward"):
    node.run(
        *("nft", "-f", "-"),
        script=f"table inet t {{ chain c {{ type filter hook {hook} priority 0; "
        f"{rule} drop; }}; }}",
    )


def unblock(node):
    node.run("nft", "flush", "ruleset")
