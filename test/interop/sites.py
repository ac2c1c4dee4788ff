"""Two sites, of which the second has Linux for its gateway.

host_a -- gateway_a -- router -- linux -- host_b
    10.1.0       192.0.2  198.51.100  10.2.0

The router has no route to either LAN, so only a tunnel can join them.
"""

from dataclasses import dataclass

from lab.guest.machine import Guest
from lab.network import Network, Port

OURS, LINUX, PORT = "192.0.2.2", "198.51.100.2", 4500
LAN_A, LAN_B = ("10.1.0.0/24", "fd00:1::/64"), ("10.2.0.0/24", "fd00:2::/64")


@dataclass(frozen=True)
class Sites:
    linux: Guest
    host_a: Port
    host_b: Port
    wan: Port  # the router's, towards our gateway


def build(network: Network) -> Sites:
    """Returns when Linux has booted. Every link carries single packets, as a wire does."""
    network.add("host_a", "host_b")
    network.add("gateway_a", "router", forwarding=True)
    network.link("gateway_a", "host_a", "10.1.0", "fd00:1", offload=False)
    network.link("router", "gateway_a", "192.0.2", "2001:db8:1", offload=False)
    network.default_route("host_a", via="gateway_a")
    network.default_route("gateway_a", via="router")
    network.port("gateway_a", "host_a").finish_checksums()
    host_a = network.port("host_a", "gateway_a")
    host_a.finish_checksums()

    linux = Guest(network, "linux")
    linux.link("router", "198.51.100", "2001:db8:2", host=2, default=True)
    host_b = linux.link("host_b", "10.2.0", "fd00:2", host=1)
    host_b.node.ip("route add default via 10.2.0.1", "route add default via fd00:2::1")
    linux.start()
    linux.call("copy_arrivals")
    return Sites(linux, host_a, host_b, network.port("router", "gateway_a"))
