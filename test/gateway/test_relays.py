"""Chains of relays under `surelink run`, and the monitor's choice of relayed paths."""

import pytest

from lab.adversary import DROP
from lab.capture import Capture
from lab.gateway import Gateway, start_all
from lab.network import Network
from lab.node import wait_for
from lab.topologies import two_sites
from support.lans import assert_tcp_crosses

pytestmark = pytest.mark.slow
WAN = {"a": "192.0.2.2", "c": "203.0.113.2", "d": "198.18.0.2", "b": "198.51.100.2"}
NUMBER = {"a": 1, "b": 2, "c": 3, "d": 4}


@pytest.fixture
def network(namespaces):
    with Network() as made:
        yield made


def weights(gateway):
    return [float(word) > 0 for word in gateway.read("ConsistentHashSplit", "weights")[0].split()]


def four_sites(network, driver):
    """A ring: A and B are peers, and also reach each other through C and D."""
    two_sites.build(network)
    network.add("gateway_c", "gateway_d", forwarding=True)
    for site in "cd":
        prefix = WAN[site].removesuffix(".2")
        network.link("router", f"gateway_{site}", prefix, f"2001:db8:{site}", offload=False)
        network.default_route(f"gateway_{site}", via="router")
    sites = {site: Gateway(network, f"gateway_{site}", driver.name) for site in WAN}
    for site, peers in {"a": "bc", "b": "ad", "c": "ad", "d": "cb"}.items():
        sites[site].interface |= {"Address": f"10.9.0.{NUMBER[site]}/24", "Timing": "relaxed"}
        sites[site].peers += [
            {
                "PublicKey": sites[peer].public_key,
                "AllowedIPs": f"10.9.0.{NUMBER[peer]}, 10.{NUMBER[peer]}.0.0/24",
                "Endpoint": f"{WAN[peer]}:4500",
                "Rate": "3Mbps",
            }
            for peer in peers
        ]
    a, c, d, b = sites.values()
    there, back = f"{c.public_key}, {d.public_key}", f"{d.public_key}, {c.public_key}"
    a.peers[0]["paths"] = [{"Via": there, "Endpoint": "10.9.0.2:4500", "Rate": "1Mbps"}]
    b.peers[0]["paths"] = [{"Via": back, "Rate": "1Mbps"}]
    return a, b, c, d


def test_the_monitor_moves_flows_between_a_direct_path_and_one_through_two_relays(network, driver):
    a, b, c, d = four_sites(network, driver)
    a.peers[0]["paths"][0]["Backup"] = "true"
    start_all(c, d, b, a)
    wait_for(lambda: a.status()["health"] == "healthy", "A to be healthy")
    assert weights(a) == [True, False]

    def discriminate(packet):
        return DROP if packet.source == WAN["a"] and packet.esp and packet.esp[1] % 5 < 2 else None

    network.attack("router", "gateway_b", discriminate, one_way=True)
    wait_for(lambda: weights(a) == [False, True], "the relayed path to take over")
    with Capture(network.port("gateway_d", "router")) as outside:
        assert_tcp_crosses(network, size=100_000)
    assert {frame.size for frame in outside.udp(True) + outside.udp(False)} == {1400}
    assert int(a.read("ConsistentHashSplit", "counts")[0].split()[1]) > 60

    network.attack("router", "gateway_b", None)
    wait_for(lambda: weights(a) == [True, False], "the direct path to be back", timeout=120)

    d.node.sysctl("net.ipv4.ip_forward", 0)  # it is the relay's host that says whether to relay
    wait_for(lambda: "silent" in a.read("StealthSampler", "state"), "the chain to fall silent")
