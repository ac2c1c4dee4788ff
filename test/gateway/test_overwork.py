"""A Rate that is beyond any machine."""

import pytest

from lab.gateway import site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from support.guards import warnings
from support.lans import udp_crosses

pytestmark = [pytest.mark.slow, pytest.mark.alone]


def test_it_is_lowered_and_named(network, either_driver):
    two_sites.build(network)
    a, b = site_pair(
        network,
        either_driver.name,
        interface={"Timing": "relaxed", "Monitor": False},
        peer={"Rate": "4Mbps", "Congestion": "off"},
    )
    a.peers[0] |= {"Rate": "10Gbps", "PacketSize": 400}
    start_all(a, b)
    wait_for(lambda: "overworked" in warnings(a), "the warning")
    assert float(a.read("SurelinkSocket", "overworked")[0]) > 0.25
    assert float(b.read("SurelinkSocket", "overworked")[0]) == 0
    assert udp_crosses(network)
