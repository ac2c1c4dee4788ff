r"""The testbed of Byrenheid et al., with its link, cell size, slots and rates.

host_a -- gateway_a -- router_a ==10 Mbit/s== router_b -- gateway_b -- host_b
                                                  \------ gateway_c
"""

from lab.gateway import GraphGateway
from lab.network import Network

HOST_B = "10.2.0.2"
BOTTLENECK = ("router_a", "router_b")
# Three gateways cannot each have a CPU to spin on, as strict timing would.
VARIABLES = {"PACKET_SIZE": 1460, "SLOT": "2ms", "MIN_RATE": "204kbps", "TIMING": "relaxed"}


def build(network: Network) -> None:
    network.add("host_a", "host_b")
    network.add("gateway_a", "router_a", "router_b", "gateway_b", "gateway_c", forwarding=True)
    for upper, lower, ipv4, ipv6 in (
        ("gateway_a", "host_a", "10.1.0", "fd00:1"),
        ("gateway_b", "host_b", "10.2.0", "fd00:2"),
        ("router_a", "gateway_a", "192.0.2", "2001:db8:1"),
        ("router_b", "gateway_b", "198.51.100", "2001:db8:2"),
        ("router_b", "gateway_c", "203.0.113", "2001:db8:3"),
        ("router_b", "router_a", "198.18.0", "2001:db8:4"),
    ):
        network.link(upper, lower, ipv4, ipv6, offload=False)
        network.default_route(lower, via=upper)
    network.route("router_b", "router_a", "192.0.2.0/24", "2001:db8:1::/64")
    network.shape(*BOTTLENECK, rate=10e6, queue=20)


def gateways(network: Network, driver: str | None = None) -> list[GraphGateway]:
    a = GraphGateway(network, "gateway_a", "hub.click", driver)
    b, c = (GraphGateway(network, f"gateway_{s}", "site-to-site.click", driver) for s in "bc")
    for gateway in (a, b, c):
        gateway.variables |= VARIABLES
    a.variables |= {"PEER_B": b.public_key, "RATE_B": "8160kbps"}
    a.variables |= {"PEER_C": c.public_key, "RATE_C": "8160kbps"}
    for number, spoke in ((2, b), (3, c)):
        spoke.variables |= {"PEER": a.public_key, "ENDPOINT": "192.0.2.2:4500", "RATE": "4080kbps"}
        spoke.variables |= {"ADDRESS": f"10.9.0.{number}/24", "REMOTE": "10.9.0.1/32 10.1.0.0/24"}
    return [a, b, c]
