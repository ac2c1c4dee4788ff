"""Whole gateways that disperse."""

import pytest

from lab.experiments.dispersion import DispersionTrial
from lab.gateway import start_all
from lab.node import wait_for
from lab.topologies import three_paths
from lab.traffic import transfer

pytestmark = pytest.mark.slow
TEXT = b"Some of this goes one way, and some the other. " * 9000


def crosses(network):
    return transfer(network["host_a"], network["host_b"], three_paths.HOST_B, TEXT) == TEXT


def test_it_carries_tcp_and_says_why_it_has_stopped(network, driver):
    trial = DispersionTrial(network, driver.name)
    for gateway in trial.pair:
        gateway.interface["Monitor"] = False
        gateway.peers[0] |= {"Compress": "true", "Persist": "1h"}
    trial.start("split", delays=())
    assert crosses(network)
    network["router_1"].ip("link set dev gateway_b down")
    wait_for(lambda: trial.a.read("TCPPersist", "state") == ["holding"], "the outage")
    status = trial.a.status()
    assert (
        status["health"] == "down" and status["peers"][0]["dispersion"]["state"] == "too_few_paths"
    )
    assert "too_few_paths" in [warning["code"] for warning in status["warnings"]]


def test_the_graph_in_configs(network, driver):
    three_paths.build(network)
    gateways = three_paths.gateways(network, driver.name, "dispersed.click")
    for gateway in gateways:
        gateway.monitor_options = None
        gateway.variables |= {"WAN_0": "router_0", "WAN_1": "router_1"}
        del gateway.variables["ENDPOINT_2"]
    start_all(*gateways)
    assert crosses(network)
