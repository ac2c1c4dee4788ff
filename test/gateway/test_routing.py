"""Routing daemons over `Table = off`, and a hub of two machines."""

import random
import shutil

import pytest

from lab.bird import Bird
from lab.capture import Capture
from lab.gateway import site_pair, start_all
from lab.node import wait_for
from lab.soak.wiretap import is_plaintext
from lab.topologies import two_hubs, two_sites
from lab.topologies.two_hubs import HUBS, SERVER, SPOKES, next_hops
from lab.traffic import transfer
from support.guards import SECRET, send
from support.lans import answered_in, assert_tcp_crosses, block, pings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("bird"), reason="scripts/setup has not unpacked BIRD"),
]

# The server has an address in each of these, which the spokes learn by just that protocol.
OSPF2, OSPF3, BABEL4, BABEL6 = "10.5.0.0/24", "fd00:5::/64", "10.6.0.0/24", "fd00:6::/64"
SERVED = {p: p.partition("/")[0].removesuffix("0") + "2" for p in (OSPF2, OSPF3, BABEL4, BABEL6)}
TIMERS = "hello 1; dead 4; retransmit 2; bfd;"


def interior(hub=None):
    """For a hub, by its number, or for a spoke. The first hub is the better."""

    def channel(version, prefix):
        if not hub:
            return f"{version} {{ import all; export none; }};"
        metrics = f"ospf_metric1 = {hub}; babel_metric = {hub * 1000};"
        wanted = f"if net != {prefix} then reject; {metrics} accept;"
        return f"{version} {{ import none; export filter {{ {wanted} }}; }};"

    def area(*hubs):
        neighbours = "" if hub else f"neighbors {{ {hubs[0]}; {hubs[1]}; }};"
        return f'area 0 {{ interface "sl0" {{ type ptmp; {TIMERS} {neighbours} }}; }};'

    return f"""
        protocol ospf v2 {{ {channel("ipv4", OSPF2)} {area("10.9.0.1", "10.9.0.2")} }}
        protocol ospf v3 {{ {channel("ipv6", OSPF3)} {area("fe80::1", "fe80::2")} }}
        protocol babel {{ {channel("ipv4", BABEL4)} {channel("ipv6", BABEL6)}
            interface "sl0" {{ type wired; hello interval 200 ms; }}; }}"""


def crosses(network, address, source="host_a", sink="server"):
    data = random.Random(1).randbytes(20_000)
    return transfer(network[source], network[sink], address, data) == data


def test_every_protocol_finds_both_hubs_and_leaves_the_one_that_dies(network, driver):
    two_hubs.build(network)
    setup = two_hubs.configure(network, driver.name)
    gateways, spoke = setup.gateways, setup.gateways["spoke_a"]
    for prefix, address in SERVED.items():
        length = prefix.partition("/")[2]
        network["server"].ip(f"address add {address}/{length} dev core")
        network["core"].ip(f"address add {address[:-1]}1/{length} dev server")
    for number, hub in enumerate(HUBS, start=1):
        gateways[hub].interface["Address"] += f", fe80::{number}/64"
        setup.birds[hub].config += interior(number)
    for name in SPOKES:
        setup.birds[name].config += interior()
    for gateway in gateways.values():
        gateway.interface["Monitor"] = "false"

    def through(hub):
        wanted = {p: [f"fe80::{hub}" if ":" in p else f"10.9.0.{hub}"] for p in SERVED}
        return all(next_hops(spoke.node, prefix) == hops for prefix, hops in wanted.items())

    with Capture(network.port("spoke_a", "router"), snap=64) as wan:
        setup.start()
        wait_for(lambda: through(1), "the routes through the first hub")
        assert all(crosses(network, address) for address in (*SERVER.values(), *SERVED.values()))
        status = spoke.status()
        taken = [peer["routed"]["link_local"] for peer in status["peers"]]
        assert "fe80::1" in taken[0] and "fe80::2" in taken[1]
        assert status["routed"]["stray_gateway"] is None

        # Spoke B loses the first hub, which must then reach it through the second.
        block(network["router"], "ip saddr 198.19.2.2 ip daddr 198.18.1.2")
        wait_for(lambda: next_hops(network["hub_1"], "10.2.0.0/24") == ["10.0.3.2"], "the twin")
        spoke.node.ip("route add 10.2.0.0/24 via 10.9.0.1")
        assert crosses(network, "10.2.0.2", sink="host_b")
        spoke.node.ip("route del 10.2.0.0/24")

        with Capture(network.port("hub_1", "router"), snap=64) as dead:
            gateways["hub_1"].process.kill()
            two_hubs.wait_for_routes(network, hubs=1)
            wait_for(lambda: through(2), "the routes through the second hub")
            network["core"].ip("route add 10.1.0.77 via 10.0.1.2")
            send(network["server"], "10.1.0.77")
        assert all(crosses(network, address) for address in (*SERVER.values(), *SERVED.values()))
        assert crosses(network, "10.2.0.2", sink="host_b")
    assert not [f for f in wan.frames + dead.frames if is_plaintext(f.data)]


def test_ospf_meets_by_multicast_and_the_guards_hold_without_its_routes(network, either_driver):
    two_sites.build(network)
    routed = {"Table": "off", "Protect": "10.0.0.0/8, fd00::/16", "Timing": "relaxed"}
    a, b = site_pair(network, either_driver.name, interface=routed)
    birds = []
    for number, gateway in enumerate((a, b), start=1):
        config = f"router id 10.9.0.{number}; protocol device {{ }}"
        for ospf, version in (("v2", "ipv4"), ("v3", "ipv6")):
            config += f"""protocol kernel {{ {version} {{ export all; }}; }}
                protocol ospf {ospf} {{ area 0 {{
                    interface "sl0" {{ type ptp; hello 1; retransmit 2; }};
                    interface "host_*" {{ stub; }}; }}; }}"""
        birds.append(Bird(network, gateway.node.name, config))
        birds[-1].start()
    start_all(a, b)
    for node, far in ((a.node, 2), (b.node, 1)):
        wait_for(lambda: next_hops(node, f"10.{far}.0.0/24"), "OSPFv2")  # noqa: B023
        wait_for(lambda: next_hops(node, f"fd00:{far}::/64"), "OSPFv3")  # noqa: B023
    assert_tcp_crosses(network, 4, 20_000)
    assert_tcp_crosses(network, 6, 20_000)
    (neighbour,) = next_hops(a.node, "fd00:2::/64")
    assert answered_in(pings(a.node, f"{neighbour}%sl0"))
    assert f"2 through this peer; link-local {neighbour}" in a.command("status", "sl0").stdout

    with Capture(network.port("gateway_a", "router")) as wan:
        birds[0].process.terminate()
        while next_hops(a.node, "10.2.0.0/24") or birds[0].process.poll() is None:
            send(network["host_a"], "10.2.0.2")
        for address in ("10.2.0.2", "fd00:2::2"):
            send(network["host_a"], address)
    assert wan.frames and not any(SECRET in frame.data for frame in wan.frames)
