"""The seven nodes with the whole product on them. A and B have a direct path, and one that
gateway C relays. Every path is sampled, and each gateway has a monitor and clickfs."""

from lab.gateway import GraphGateway
from lab.network import Network
from lab.topologies import seven_nodes

build = seven_nodes.build


def gateways(network: Network, driver: str | None = None) -> list[GraphGateway]:
    a, b = (GraphGateway(network, f"gateway_{site}", "relayed.click", driver) for site in "ab")
    c = GraphGateway(network, "gateway_c", "relay.click", driver)
    for gateway in (a, b, c):
        gateway.variables |= seven_nodes.VARIABLES
        gateway.monitor_options, gateway.mounted = [], True
    a.variables |= {"PEER": b.public_key, "RELAY": c.public_key}
    b.variables |= {"PEER": a.public_key, "RELAY": c.public_key, "ENDPOINT": "192.0.2.2:4500"}
    b.variables |= {"INSIDE": "10.9.0.2", "PEER_INSIDE": "10.9.0.1", "REMOTE": "10.1.0.0/24"}
    c.variables |= {"PEER_A": a.public_key, "PEER_B": b.public_key}
    return [a, b, c]
