r"""Two sites with three providers between them. Each gateway has a monitor.

                     /-- router_0 --\
host_a -- gateway_a ---- router_1 ---- gateway_b -- host_b
    10.1.0           \-- router_2 --/         10.2.0
              198.18.N           198.19.N
"""

from lab.gateway import CONFIGS, GraphGateway
from lab.network import Network

GRAPH = "three-paths.click"
HOST_B = "10.2.0.2"
ROUTERS = ("router_0", "router_1", "router_2")


def build(network: Network) -> None:
    network.add("host_a", "host_b")
    network.add("gateway_a", "gateway_b", *ROUTERS, forwarding=True)
    for site, number in (("a", 1), ("b", 2)):
        gateway, host = f"gateway_{site}", f"host_{site}"
        network.link(gateway, host, f"10.{number}.0", f"fd00:{number}")
        network.default_route(host, via=gateway)
        for n, router in enumerate(ROUTERS):
            own, far = f"2001:db8:{number}:{n}", f"2001:db8:{3 - number}:{n}"
            network.link(router, gateway, f"198.{17 + number}.{n}", own, offload=False)
            network.route(gateway, router, f"198.{20 - number}.{n}.0/24", f"{far}::/64")


def gateways(network: Network, driver: str | None = None, graph: str = GRAPH) -> list[GraphGateway]:
    a, b = (GraphGateway(network, f"gateway_{site}", GRAPH, driver) for site in "ab")
    for gateway, other in ((a, b), (b, a)):
        gateway.graph = CONFIGS / graph
        gateway.monitor_options = []
        gateway.variables |= {"PEER": other.public_key, "TIMING": "relaxed"}
        for n, router in enumerate(ROUTERS):
            gateway.variables[f"ENDPOINT_{n}"] = (
                f"{network.port(other.node.name, router).ipv4}:4500"
            )
    b.variables |= {"ADDRESS": "10.9.0.2/24", "REMOTE": "10.9.0.1/32 10.1.0.0/24"}
    return [a, b]
