"""Path MTU, the inbound defences and strict timing, from the .conf file."""

import os
import socket
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP

from lab.capture import Capture
from lab.gateway import start_all
from support.lans import assert_tcp_crosses, block

pytestmark = pytest.mark.slow


def path_of(gateway):
    return gateway.status()["peers"][0]["paths"][0]


def test_a_narrow_link_is_found_on_a_first_start_without_icmp(network, sites):
    a, b = sites()
    b.peers[0]["Endpoint"] = None
    network["router"].ip("link set gateway_b mtu 1300")
    network["gateway_b"].ip("link set router mtu 1300")
    block(network["router"], "meta l4proto icmp", hook="output")
    start_all(b, a)
    assert_tcp_crosses(network)
    for gateway in (a, b):
        text = gateway.command("status", "sl0").stdout
        assert "does not carry 1400 bytes, so cells have 1280" in text

    with Capture(network.port("gateway_a", "router")) as wan:
        assert_tcp_crosses(network, size=20_000)
        too_big = ICMP(type=3, code=4, nexthopmtu=600) / wan.udp(outgoing=True)[0].data[:64]
        with network["router"].socket(socket.AF_INET, socket.SOCK_RAW, 255) as raw:
            network["router"].run("nft", "flush", "ruleset")
            raw.sendto(bytes(IP(src="192.0.2.1", dst="192.0.2.2") / too_big), ("192.0.2.2", 0))
        assert_tcp_crosses(network, size=100_000)
    assert {frame.size for frame in wan.udp(outgoing=True)} == {1280}


@pytest.mark.alone
def test_every_defence_at_once(network, sites):
    a, b = sites(interface={"Jitter": "100us", "KeepBusy": "false"})
    b.peers[0] |= {"Pace": "40ms", "LossWindow": 16, "ReorderTime": "5ms", "MtuInterval": "60s"}
    start_all(a, b)
    assert_tcp_crosses(network, size=100_000)
    path = path_of(b)
    assert (path["pace"], path["loss_window"], path["undefended"]) == (0.04, 16, False)
    assert (path["peer_reserve"], path_of(a)["peer_reserve"]) == (32, 0)
    assert int(b.read("TFCUnpad", "shuffled")[0]) > 75 and a.read("TFCUnpad", "shuffled") == ["0"]
    assert a.read("SurelinkSocket", "jitter") == ["0.000100"]


def test_only_the_sender_runs_on_its_cpu(network, sites):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("strict timing needs two CPUs")
    a, b = sites()
    start_all(a, b)
    threads = Path(f"/proc/{a.driver_pid}/task").iterdir()
    placed = {(t / "comm").read_text().strip(): os.sched_getaffinity(int(t.name)) for t in threads}
    assert placed.pop("surelink-send") == {max(cpus)} and "surelink-idle" in placed
    assert max(cpus) not in os.sched_getaffinity(a.process.pid).union(*placed.values())
    assert a.status()["socket"]["sender_cpu"] == max(cpus)
    session = Path(f"/proc/{a.driver_pid}/autogroup")
    assert not session.exists() or session.read_text().endswith("nice 19\n")


@pytest.mark.parametrize(
    ("rate", "interface", "trains"),
    [("100Mbps", {}, False), ("100Mbps", {"Jitter": "125us"}, True), ("120Mbps", {}, True)],
)
@pytest.mark.alone
def test_cells_leave_singly_while_there_is_time_and_status_says_when_not(
    sites, rate, interface, trains
):
    a, b = sites(interface=interface)
    a.peers[0]["Rate"] = rate
    start_all(a, b)
    assert a.status()["socket"]["trains"] is trains
    assert ("tx-udp-segmentation" in a.command("status", "sl0").stdout) is trains
    assert ("tx-udp-segmentation" in a.command("check", a.conf).stderr) is trains
