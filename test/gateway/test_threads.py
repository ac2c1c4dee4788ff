"""Paths on several of Click's threads."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.bench import meters
from lab.gateway import Gateway, GraphGateway, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from support.lans import answered_in, assert_pings_cross, assert_tcp_crosses
from surelink import keys

pytestmark = [pytest.mark.slow, pytest.mark.alone]
UDP_SEGMENT = 103


def test_each_path_has_its_own_thread_and_sender(network, threaded):
    two_sites.build(network)
    a, b = (GraphGateway(network, f"gateway_{site}", "threads.click", "click") for site in "ab")
    for gateway, other, address in ((a, b, "198.51.100.2"), (b, a, "192.0.2.2")):
        gateway.driver_options = ["-j", "3"]
        gateway.variables |= {"PEER": other.public_key, "RATE": "10Mbps"}
        gateway.variables |= {f"ENDPOINT_{n}": f"{address}:{4500 + n}" for n in (0, 1)}
    b.variables |= {"ADDRESS": "10.9.0.2/24", "REMOTE": "10.9.0.1/32 10.1.0.0/24"}
    start_all(a, b)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: assert_tcp_crosses(network, 4, size), range(50_000, 50_032)))
    for gateway in (a, b):
        assert all(int(packets) > 0 for packets in gateway.read("TFCUnpad", "packets"))
        assert meters.thread_names(gateway.driver_pid).count("surelink-send") == 2
        assert (gateway.stop(), gateway.log) == (0, "")


def hub_and_spokes(network, timing):
    """Each spoke calls another address of the hub's. The last has every stage that calls afar."""
    network.add("hub", forwarding=True)
    hub, spokes = Gateway(network, "hub", "click"), []
    hub.interface |= {"Address": "10.9.0.1/24", "Threads": 3, "Timing": timing}
    for n in (2, 3, 4):
        network.add(name := f"spoke{n}")
        network.link("hub", name, f"198.18.{n}", f"2001:db8:{n}")
        network.default_route(name, via="hub")
        spokes.append(spoke := Gateway(network, name, "embedded"))
        spoke.interface |= {"Address": f"10.9.0.{n}/24", "Timing": "relaxed", "Monitor": "false"}
        spoke.peers.append({"PublicKey": hub.public_key, "AllowedIPs": "10.9.0.0/24"})
        spoke.peers[0] |= {"Endpoint": f"198.18.{2 + (n + 2) % 3}.1:4500", "Rate": "2Mbps"}
        hub.peers.append({"PublicKey": spoke.public_key, "AllowedIPs": f"10.9.0.{n}"})
        hub.peers[-1] |= {"Rate": f"{6 - n}Mbps"}
    hub.peers[1] |= {"Persist": "60s", "DataCap": "900GB"}
    return hub, spokes


@pytest.mark.parametrize("timing", ["strict", "relaxed"])
def test_threads_share_the_port_and_keep_their_peers_in_a_reload(network, threaded, timing):
    hub, spokes = hub_and_spokes(network, timing)
    start_all(hub, *spokes)
    for n in (3, 4):
        assert_pings_cross(spokes[0].node, f"10.9.0.{n}")
    assert meters.thread_names(hub.driver_pid).count("surelink-send") == 3
    assert {int(spoke.read("SurelinkESP", "spi_out")[0], 0) % 3 for spoke in spokes} == {0, 1, 2}
    assert all(int(count) > 0 for count in hub.read("SurelinkSocket", "sent"))
    status = hub.status()
    lacks = [w["message"] for w in status["warnings"] if "two CPUs for each" in w["message"]]
    assert bool(lacks) == (timing == "strict" and len(os.sched_getaffinity(0)) < 6)
    assert [peer["paths"][0]["state"] for peer in status["peers"]] == ["up"] * 3

    handshakes = hub.read("SurelinkESP", "handshakes")
    ping = spokes[1].node.spawn("ping", "-n", "-i", 0.02, "10.9.0.4", stdout=subprocess.PIPE)
    newcomer = keys.encode(keys.public_key(keys.generate()))
    hub.peers.append({"PublicKey": newcomer, "AllowedIPs": "10.9.0.5", "Rate": "50Mbps"})
    assert "reloaded" in hub.reload()
    assert_pings_cross(spokes[0].node, "10.9.0.4", 10)
    ping.terminate()
    answered = answered_in(ping.communicate()[0])
    assert answered and answered == list(range(1, len(answered) + 1))
    assert hub.read("SurelinkESP", "handshakes")[:3] == handshakes

    spokes[0].stop()
    start_all(spokes[0])
    assert_pings_cross(spokes[0].node, "10.9.0.1")
    assert hub.stop() == 0 and "ThreadSanitizer" not in hub.log


def test_a_datagram_that_reaches_the_wrong_thread_is_passed_on(network, threaded):
    """The kernel sorts a train by its first datagram."""
    network.add("gateway")
    gateway = GraphGateway(network, "gateway", str(network.folder / "two.click"), "click")
    gateway.graph.write_text(
        "require(surelink); StaticThreadSched(b 1);"
        "a :: SurelinkSocket(4500, LANE 0, LANES 2, TIMING relaxed);"
        "b :: SurelinkSocket(4500, LANE 1, LANES 2, TIMING relaxed);"
    )
    gateway.driver_options = ["-j", "2"]
    gateway.start()
    gateway.handlers().close()
    even, odd = ((spi).to_bytes(4, "big") + bytes(96) for spi in (1000, 1001))
    with gateway.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 100)
        for train in (even + 2 * odd, 5 * odd + even, b"x"):
            sender.sendto(train, ("127.0.0.1", 4500))
    wait_for(lambda: gateway.read("SurelinkSocket", "count") == ["3", "7"], "the datagrams")
    assert gateway.stop() == 0
