"""Repair, bonds and backups under `surelink run`, with real TCP."""

import os

import pytest

from lab.gateway import Gateway, site_pair, start_all
from lab.network import Network
from lab.node import wait_for
from lab.topologies import three_paths, two_sites
from lab.traffic import Ping, transfer
from support.guards import warnings
from support.lans import udp_crosses

pytestmark = pytest.mark.slow
HOST_B = three_paths.HOST_B


@pytest.fixture
def network(namespaces):
    """Unlike the usual one, it has links that can be shaped."""
    with Network() as made:
        yield made


def crosses(network, size=1_000_000):
    data = os.urandom(size)
    return transfer(network["host_a"], network["host_b"], HOST_B, data) == data


def paths(gateway):
    return gateway.status()["peers"][0]["paths"]


def test_losses_are_repaired_by_default_and_a_reload_turns_that_off(network, driver):
    two_sites.build(network)
    network.shape("router", "gateway_b", delay=0.01, loss=0.05)
    a, b = site_pair(network, driver.name, 4, {"Timing": "relaxed"}, {"Congestion": None})
    start_all(a, b)
    assert crosses(network, 3_000_000)
    (path,) = paths(b)
    assert 0.03 < path["loss"] < 0.07 and path["repair"]["decoded"] > 20
    assert path["repair"]["given_up"] < path["repair"]["decoded"] / 10
    assert "after repair" in b.command("status", "sl0").stdout

    a.peers[0]["Repair"] = "off"
    a.reload()
    wait_for(lambda: "no_repair" in warnings(b), "the note")
    assert crosses(network, 100_000)


def two_paths(network, driver, second=None, **peer):
    three_paths.build(network)
    pair = [Gateway(network, f"gateway_{site}", driver.name) for site in "ab"]
    for own, gateway in enumerate(pair, start=1):
        gateway.interface["Timing"] = "relaxed"
        ends = [{"Endpoint": f"198.{20 - own}.{n}.2:4500"} for n in (0, 1)]
        gateway.peers.append(
            {"PublicKey": pair[2 - own].public_key, "AllowedIPs": f"10.{3 - own}.0.0/24"}
            | {"Rate": "4Mbps", "paths": [ends[0], ends[1] | (second or {})], **peer}
        )
    return pair


@pytest.mark.parametrize("more", [{}, {"Persist": "1h", "Compress": "true", "LeakBudget": "5bps"}])
def test_a_bond_carries_one_flow_on_both_paths_and_outlasts_a_cut(network, driver, more):
    a, b = two_paths(network, driver, Bond="true", **more)
    network.shape("router_1", "gateway_b", delay=0.02)
    start_all(a, b)
    assert crosses(network, 3_000_000)
    assert all(path["repair"]["data_bytes"] > 300_000 for path in paths(a))
    network.shape("router_0", "gateway_b", loss=1)
    assert crosses(network, 300_000)
    network.shape("router_0", "gateway_b", loss=0)

    b.peers[0]["Bond"] = None
    b.reload()
    wait_for(lambda: "bond_differs" in warnings(a), "the warning")
    assert crosses(network, 300_000)


@pytest.mark.parametrize("bond", ["false", "true"])
def test_a_backup_idles_until_it_is_needed(network, driver, bond):
    a, b = two_paths(network, driver, {"Backup": "true"}, Bond=bond, StandbyRate="100kbps")
    start_all(a, b)

    def shares_and_rate():
        usual, backup = paths(a)
        return usual["flow_share"], backup["flow_share"], backup["goal_rate_bps"]

    wait_for(lambda: shares_and_rate() == (1, 0, 100_000), "the backup to idle")
    assert Ping(network["host_a"], HOST_B, 5, 0.05).times() and a.status()["health"] == "healthy"
    network.shape("router_0", "gateway_b", loss=1)
    wait_for(lambda: shares_and_rate() == (0, 1, 4_000_000), "the backup to take over")
    assert udp_crosses(network)
    network.shape("router_0", "gateway_b", loss=0)
    wait_for(lambda: shares_and_rate() == (1, 0, 100_000), "the usual path to return")


def test_a_link_that_is_slower_than_the_minimum_is_named(network, either_driver):
    two_sites.build(network)
    peer = {"Congestion": None, "MinRate": "2Mbps"}
    a, b = site_pair(network, either_driver.name, 4, {"Timing": "relaxed"}, peer)
    network.shape("router", "gateway_b", one_way=True, rate=1e6)
    start_all(a, b)
    wait_for(lambda: "below_min_rate" in warnings(a), "the warning")
    assert paths(a)[0]["carried_bps"] < 1_100_000
