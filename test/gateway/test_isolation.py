"""Isolate, by what a capture on the WAN shows. It is the kernel's work, so one driver will do."""

import os
import socket

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import HBHOptUnknown, ICMPv6EchoRequest, IPv6, IPv6ExtHdrHopByHop

from lab.capture import Capture
from lab.gateway import SURELINK, site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from lab.traffic import family_of
from support.guards import await_repair
from support.lans import HOST_B, udp_crosses

pytestmark = pytest.mark.slow
SECRET = b"not for the WAN"
ROUTER, ROUTER_6, GATEWAY, GATEWAY_6 = "192.0.2.1", "2001:db8:1::1", "10.1.0.1", "fd00:1::1"
OUTWARD = {
    "forwarded": IP(src="10.1.0.2", dst=ROUTER) / UDP(dport=9) / SECRET,
    "forwarded, IPv6": IPv6(src="fd00:1::2", dst=ROUTER_6) / UDP(dport=9) / SECRET,
    "like a cell": IP(src="192.0.2.9", dst=ROUTER) / UDP(sport=4500, dport=4500) / SECRET,
    "like DHCP": IP(src="10.1.0.2", dst=ROUTER) / UDP(sport=68, dport=67) / SECRET,
    "echo reply": IP(src=ROUTER, dst=GATEWAY) / ICMP() / SECRET,
    "echo reply, IPv6": IPv6(src=ROUTER_6, dst=GATEWAY_6) / ICMPv6EchoRequest(data=SECRET),
    "reset": IP(src=ROUTER, dst=GATEWAY) / TCP(dport=1),
    "time exceeded": IP(src=ROUTER, dst="198.51.100.9", ttl=1) / UDP() / SECRET,
}
INWARD = {
    "forwarded": IP(src=ROUTER, dst="10.1.0.2") / UDP(dport=9) / SECRET,
    "forwarded, IPv6": IPv6(src=ROUTER_6, dst="fd00:1::2") / UDP(dport=9) / SECRET,
    "echo reply": IP(src="10.1.0.2", dst="192.0.2.2") / ICMP() / SECRET,
    "time exceeded": IP(src="10.1.0.2", dst="198.51.100.9", ttl=1) / UDP() / SECRET,
    "bad option": IPv6(src="fd00:1::2", dst="2001:db8:1::2")
    / IPv6ExtHdrHopByHop(options=[HBHOptUnknown(otype=0x9E, optdata=SECRET)]),
}


@pytest.fixture
def sites(network):
    two_sites.build(network)
    network.route("router", "gateway_a", "10.1.0.0/24", "fd00:1::/64", "198.51.100.9/32")
    for address in (ROUTER, ROUTER_6):  # so that no probe waits for a neighbour
        network["host_a"].run("ping", "-c1", address)
    return site_pair(network, "embedded", interface={"Timing": "relaxed"}, peer={"Rate": "1Mbps"})


def is_leak(frame):
    cell = frame.udp_payload is not None and frame.size in (1400, 256)
    neighbourly = frame.data[0] >> 4 == 6 and (
        frame.data[6] == 0 or frame.data[40] in range(133, 137)
    )
    return frame.outgoing and not cell and not neighbourly


def deliver(node, probe):
    """Returns once the neighbour's kernel has dealt with the probe. Each CPU works through what its
    devices receive in order, so a datagram that follows on the loopback device shows that."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        with (
            node.socket(family_of(probe.dst), socket.SOCK_RAW, 255) as raw,
            node.socket(socket.AF_INET, socket.SOCK_DGRAM) as follower,
        ):
            follower.bind(("127.0.0.1", 0))
            raw.sendto(bytes(probe), (probe.dst, 0))
            follower.sendto(b"", follower.getsockname())
            follower.recv(1)
    finally:
        os.sched_setaffinity(0, cpus)


def leaks(network):
    """The probes that make gateway A send anything on the other side."""
    found = set()
    for side, source, sink, probes in (
        ("out", "host_a", "router", OUTWARD),
        ("in", "router", "host_a", INWARD),
    ):
        for name, probe in probes.items():
            with Capture(network.port("gateway_a", sink)) as capture:
                deliver(network[source], probe)
            found |= {f"{side}: {name}" for frame in capture.frames if is_leak(frame)}
    return found


def codes(gateway):
    return {warning["code"] for warning in gateway.status()["warnings"]}


@pytest.mark.parametrize("allowed", [None, "0.0.0.0/0, ::/0"])
def test_nothing_but_cells_passes_until_unblocked(network, sites, allowed):
    a, b = sites
    everything = {f"out: {name}" for name in OUTWARD} | {f"in: {name}" for name in INWARD}
    assert leaks(network) == everything
    a.interface["Isolate"] = "true"
    a.peers[0]["AllowedIPs"] = allowed or a.peers[0]["AllowedIPs"]
    a.interface["Bypass"] = "192.0.2.0/24, 2001:db8:1::/64"  # which leaves the work to Isolate
    a.start()
    wait_for(lambda: "is running" in a.log, "the start")
    assert leaks(network) == set()  # not yet keyed
    start_all(b)
    assert all(udp_crosses(network, address) for address in HOST_B.values())
    assert leaks(network) == set()
    status = a.status()
    assert status["isolation"]["inside"] == ["host_a", "lo", "sl0"]
    assert status["isolation"]["drops"]["to_wan"] >= 2 * len(OUTWARD)
    assert "not_isolated" in codes(b) - codes(a)
    assert "sl0 is running" in a.command("unblock").stderr

    a.process.kill()
    wait_for(lambda: a.node.run("ip", "link", "show", "sl0", check=False).returncode, "the end")
    assert leaks(network) == set()
    assert a.command("unblock").returncode == 0
    assert leaks(network) == everything
    assert a.node.run("nft", "list", "ruleset").stdout == ""


def test_the_far_lan_cannot_reach_the_wan_nor_a_lan_the_port(network, sites):
    a, b = sites
    b.peers[0]["AllowedIPs"] += ", 192.0.2.1/32"
    a.interface["Isolate"] = "true"
    start_all(a, b)
    with (
        Capture(network.port("gateway_a", "router")) as wan,
        network["host_b"].socket(socket.AF_INET, socket.SOCK_DGRAM) as far,
        network["host_a"].socket(socket.AF_INET, socket.SOCK_DGRAM) as near,
    ):
        far.sendto(SECRET, (ROUTER, 9))
        near.sendto(SECRET, ("192.0.2.2", 4500))
        wanted = {"to_wan": 1, "from_lan": 1}.items()
        wait_for(lambda: wanted <= a.status()["isolation"]["drops"].items(), "both drops")
    assert not any(map(is_leak, wan.frames))

    a.node.ip("route add default via 10.1.0.2 metric 500")
    assert "wan_inside" in codes(a)
    a.node.ip("route del default via 10.1.0.2 metric 500")
    for count, damage in enumerate(("insert rule inet surelink_sl0 pass accept", "flush ruleset")):
        a.node.run("nft", damage)
        await_repair(a, "firewall", 1 + count)
        assert leaks(network) == set() and a.status()["health"] == "healthy"


def test_two_isolated_gateways_share_a_host(network, sites):
    a, b = sites
    a.interface |= {"Isolate": "true", "LanDevices": "host_a, sl*"}
    second = a.folder / "sl1.conf"
    text = a.write_conf().read_text().replace("[Peer]", "ListenPort = 4501\n[Peer]")
    for old, new in (("10.9.", "10.8."), ("10.2.", "10.7."), ("fd00:", "fd01:"), ("4500", "9")):
        text = text.replace(old, new)
    second.write_text(text)
    a.node.spawn(*SURELINK, "run", second, "--driver", "embedded", env=a.environment)
    wait_for(lambda: "surelink_sl1" in a.node.run("nft", "list", "tables").stdout, "its table")
    a.start()
    b.start()
    assert udp_crosses(network) and leaks(network) == set()


def test_a_failed_start_keeps_the_old_rules_and_a_good_one_follows_the_file(network, sites):
    a, _ = sites

    def start_and_stop():
        a.start()
        wait_for(lambda: "is running" in a.log or a.process.poll() is not None, "the start")
        a.stop()
        return sorted(a.node.run("nft", "-s", "list", "ruleset").stdout.split("table "))

    a.interface |= {"Isolate": "true", "LanDevices": "host*"}
    rules = start_and_stop()
    assert "and the LAN isolated" in a.log and leaks(network) == set()
    a.interface["LanDevices"] = "rout*"
    assert start_and_stop() == rules and "router is in LanDevices" in a.log
    a.interface["LanDevices"] = "other"
    a.interface["KeyLogFile"] = "."  # which only the driver finds to be no file
    assert start_and_stop() == rules
    a.interface |= {"Isolate": None, "LanDevices": None, "KeyLogFile": None}
    assert "surelink_sl0" not in str(start_and_stop())
