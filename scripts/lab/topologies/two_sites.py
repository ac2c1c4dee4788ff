"""Two sites, and a router between them.

host_a -- gateway_a -- router -- gateway_b -- host_b
    10.1.0       192.0.2  198.51.100     10.2.0
"""

from lab.gateway import GraphGateway
from lab.network import Network


def build(network: Network, wan_offload: bool = False) -> None:
    network.add("host_a", "host_b")
    network.add("gateway_a", "gateway_b", "router", forwarding=True)
    for site, number, wan in (("a", 1, "192.0.2"), ("b", 2, "198.51.100")):
        gateway, host = f"gateway_{site}", f"host_{site}"
        network.link(gateway, host, f"10.{number}.0", f"fd00:{number}")
        network.link("router", gateway, wan, f"2001:db8:{number}", offload=wan_offload)
        network.default_route(host, via=gateway)
        network.default_route(gateway, via="router")


def gateways(network: Network, driver: str | None = None) -> list[GraphGateway]:
    a, b = (GraphGateway(network, f"gateway_{s}", "site-to-site.click", driver) for s in "ab")
    a.variables |= {"PEER": b.public_key, "ENDPOINT": "198.51.100.2:4500"}
    b.variables |= {"PEER": a.public_key, "ENDPOINT": "192.0.2.2:4500"}
    b.variables |= {"ADDRESS": "10.9.0.2/24", "REMOTE": "10.9.0.1/32 10.1.0.0/24"}
    return [a, b]
