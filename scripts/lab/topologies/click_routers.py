"""The two sites, with routers that Click runs on bare devices. They need full Click."""

from lab.gateway import GraphGateway
from lab.network import Network
from lab.topologies import two_sites

build = two_sites.build


def ip_router(network: Network, site: str, driver: str | None = None) -> GraphGateway:
    """All that is left to set is PEER."""
    node, other = f"gateway_{site}", "b" if site == "a" else "a"
    lan, far_lan = (
        network.port(node, f"host_{site}"),
        network.port(f"gateway_{other}", f"host_{other}"),
    )
    network.hand_to_click(node)
    router = GraphGateway(network, node, "ip-router.click", driver)
    router.variables |= {
        "LAN_DEVICE": lan.device,
        "LAN_ADDRESS": lan.ipv4,
        "LAN_NETWORK": lan.prefix,
        "WAN_DEVICE": "router",
        "WAN_ADDRESS": network.port(node, "router").ipv4,
        "NEXT_HOP": network.port("router", node).ipv4,
        "PEER_ADDRESS": network.port(f"gateway_{other}", "router").ipv4,
        "REMOTE": far_lan.prefix,
    }
    return router


def gateways(network: Network, driver: str | None = None) -> list[GraphGateway]:
    a, b = (ip_router(network, site, driver) for site in "ab")
    a.variables["PEER"], b.variables["PEER"] = b.public_key, a.public_key
    return [a, b]
