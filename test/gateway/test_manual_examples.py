"""The settings with which pages of the manual begin carry traffic. test_deployment.py follows the
pages that build on the first tunnel."""

import pytest

from lab.gateway import site_pair, start_all
from lab.topologies import two_hubs, two_sites
from support.lans import assert_pings_cross, udp_crosses
from support.manual import first_settings

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", ["guards", "paying-less", "threats"])
def test_two_sites_with_the_same_settings(network, either_driver, page):
    two_sites.build(network)
    for site in "ab":
        network[f"gateway_{site}"].ip(f"link set host_{site} name eth1")
    interface, peers = first_settings(page)
    shared = {"Congestion": None} | next(iter(peers), {})
    shared = {key: value for key, value in shared.items() if key not in ("PublicKey", "AllowedIPs")}
    pair = site_pair(network, either_driver.name, interface=interface, peer=shared)
    start_all(*pair)
    assert udp_crosses(network, timeout=60)


def test_a_site_with_two_hubs(network, either_driver):
    two_hubs.build(network)
    gateways = two_hubs.configure(network, either_driver.name).gateways
    hubs, spoke = [gateways[name] for name in two_hubs.HUBS], gateways["spoke_a"]
    interface, peers = first_settings("hubs")
    spoke.interface = interface | {"PrivateKeyFile": "private.key"}
    spoke.peers = [p | {"PublicKey": hub.public_key} for p, hub in zip(peers, hubs, strict=True)]
    for hub in hubs:
        del hub.peers[1:]
    start_all(*hubs, spoke)
    for address in ("10.9.0.1", "10.9.0.2"):
        assert_pings_cross(spoke.node, address)
