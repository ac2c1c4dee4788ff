r"""A hub of two machines, and two spokes that have a stream to each. BIRD sets all inner routes.

                /-- hub_1 --\          /-- spoke_a -- host_a
server -- core        |       router          10.1.0
     10.0.0     \-- hub_2 --/          \-- spoke_b -- host_b
                                              10.2.0
"""

import json
from dataclasses import dataclass

from lab.bird import Bird
from lab.gateway import Gateway, start_all
from lab.network import Network
from lab.node import Node, wait_for

HUBS, SPOKES = ("hub_1", "hub_2"), ("spoke_a", "spoke_b")
SERVER = {4: "10.0.0.2", 6: "fd00::2"}
INNER = "10.0.0.0/8, fd00::/16"

_COMMON = """
router id {id};
protocol device {{ }}
protocol kernel {{ ipv4 {{ export where source != RTS_DEVICE; }}; merge paths; }}
protocol kernel {{ ipv6 {{ export where source != RTS_DEVICE; }}; merge paths; }}
protocol bfd {{ interface "*" {{ interval 100 ms; multiplier 4; }}; }}
template bgp quick {{
    local as {own_as};
    direct;
    bfd;
    connect delay time 1;
    connect retry time 1;
    error wait time 1, 4;
}}
"""
_SITE = """
protocol direct {{ ipv4; ipv6; interface "{lan}"; }}
template bgp hub from quick {{
    ipv4 {{ import all; export where source = RTS_DEVICE; }};
    ipv6 {{ import all; export where source = RTS_DEVICE; }};
}}
protocol bgp hub_1 from hub {{ neighbor {hubs[0]} as 65000; }}
protocol bgp hub_2 from hub {{ neighbor {hubs[1]} as 65000; }}
"""
# The core hears only of a hub's own spokes, since a hub whose gateway is dead forwards nothing.
_HUB = """
protocol static {{ ipv4; route 10.0.0.0/8 unreachable; }}
protocol static {{ ipv6; route fd00::/16 unreachable; }}
protocol bgp spokes from quick {{
    neighbor range 10.9.0.0/24 external;
    dynamic name "spoke";
    ipv4 {{ import all; export where source = RTS_STATIC; }};
    ipv6 {{ import all; export where source = RTS_STATIC; }};
}}
protocol bgp twin from quick {{
    neighbor {twin} as 65000;
    ipv4 {{ import all; export where source = RTS_BGP; next hop self; }};
    ipv6 {{ import all; export where source = RTS_BGP; next hop self; }};
}}
protocol bgp core from quick {{
    neighbor {core} as 65100;
    ipv4 {{ import all; export where proto ~ "spoke*"; }};
    ipv6 {{ import all; export where proto ~ "spoke*"; }};
}}
"""


def build(network: Network) -> None:
    network.add("server", "host_a", "host_b")
    network.add("core", "router", *HUBS, *SPOKES, forwarding=True)
    network.link("core", "server", "10.0.0", "fd00")
    network.default_route("server", via="core")
    network.link(*HUBS, "10.0.3", "fd00:0:3")
    for family in ("ipv4", "ipv6"):  # by ports too, and not only by addresses
        network["core"].sysctl(f"net.{family}.fib_multipath_hash_policy", 1)
    for number, (hub, spoke, host) in enumerate(
        zip(HUBS, SPOKES, ("host_a", "host_b"), strict=True), start=1
    ):
        network.link("core", hub, f"10.0.{number}", f"fd00:0:{number}")
        network.link(spoke, host, f"10.{number}.0", f"fd00:{number}")
        network.default_route(host, via=spoke)
        for node, side in ((hub, 18), (spoke, 19)):
            wan = f"198.{side}.{number}", f"2001:db8:{side}:{number}"
            network.link("router", node, *wan, offload=False)
            network.default_route(node, via="router")


@dataclass(frozen=True)
class Setup:
    """Configured, and not started. Both are by node."""

    gateways: dict[str, Gateway]
    birds: dict[str, Bird]

    def start(self) -> None:
        """Returns once BFD would notice the death of a hub."""
        for bird in self.birds.values():
            bird.start()
        start_all(*self.gateways.values())
        wait_for_routes(self.gateways[HUBS[0]].network)
        for bird in self.birds.values():
            wait_for(bird.has_bfd_up, f"BFD on {bird.node.name}")


def configure(network: Network, driver: str | None = None) -> Setup:
    made = {name: Gateway(network, name, driver) for name in (*HUBS, *SPOKES)}
    hosts = dict(zip(made, (1, 2, 11, 12), strict=True))  # in the tunnels' subnet
    for name, n in hosts.items():
        made[name].interface |= {
            "Address": f"10.9.0.{n}/24, fd00:9::{n}/64",
            "Table": "off",
            "Protect": INNER,
            "Timing": "relaxed",  # four gateways cannot each have a CPU to spin on
        }

    def peer(name: str, behind: str) -> dict[str, object]:
        allowed = f"10.9.0.{hosts[name]}, fd00:9::{hosts[name]}, {behind}"
        return {"PublicKey": made[name].public_key, "AllowedIPs": allowed, "Rate": "4Mbps"}

    def common(name: str, own_as: int) -> str:
        return _COMMON.format(id=f"10.9.0.{hosts.get(name, 100)}", own_as=own_as)

    to_core = [network.port(hub, "core").ipv4 for hub in HUBS]
    configs = {"core": common("core", 65100) + _SITE.format(lan="server", hubs=to_core)}
    for hub, twin in zip(HUBS, reversed(HUBS), strict=True):
        near = {"twin": network.port(twin, hub).ipv4, "core": network.port("core", hub).ipv4}
        configs[hub] = common(hub, 65000) + _HUB.format(**near)
        for number, spoke in enumerate(SPOKES, start=1):
            endpoint = {"Endpoint": f"{network.port(hub, 'router').ipv4}:4500"}
            made[hub].peers.append(peer(spoke, f"10.{number}.0.0/24, fd00:{number}::/64"))
            made[spoke].peers.append(peer(hub, INNER) | endpoint)
    for number, spoke in enumerate(SPOKES, start=1):
        site = _SITE.format(lan="host_*", hubs=("10.9.0.1", "10.9.0.2"))
        configs[spoke] = common(spoke, 65000 + number) + site
    return Setup(made, {name: Bird(network, name, text) for name, text in configs.items()})


def gateways(network: Network, driver: str | None = None) -> list[Gateway]:
    setup = configure(network, driver)
    for bird in setup.birds.values():
        bird.start()
    return list(setup.gateways.values())


def next_hops(node: Node, prefix: str) -> list[str]:
    """The gateways of BIRD's route to just that prefix."""
    version = "-6" if ":" in prefix else "-4"
    routes = json.loads(node.run("ip", "-j", version, "route", "show", prefix).stdout)
    hops = (hop for route in routes for hop in route.get("nexthops", [route]))
    return sorted(hop["gateway"] for hop in hops if "gateway" in hop)


def wait_for_routes(network: Network, hubs: int = 2) -> None:
    """Until the core and the spokes reach each other through that many hubs."""
    sites = [f"10.{n}.0.0/24" for n in (1, 2)] + [f"fd00:{n}::/64" for n in (1, 2)]
    wanted = [("core", prefix) for prefix in sites]
    wanted += [(spoke, prefix) for spoke in SPOKES for prefix in INNER.split(", ")]
    wait_for(
        lambda: all(len(next_hops(network[node], prefix)) == hubs for node, prefix in wanted),
        f"routes through {hubs} of the hubs",
    )
