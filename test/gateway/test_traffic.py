"""Whole gateways carry real traffic, and the WAN shows none of it."""

import os
import socket
import time

import pytest

from lab.capture import Capture, write_pcap
from lab.gateway import start_all
from lab.node import wait_for
from ppm.handlers import ControlSocket
from support.decoders import logged_keys, scapy_open, tshark_open
from support.graphs import ROOT
from support.lans import (
    HOST_B,
    assert_pings_cross,
    assert_tcp_crosses,
    block,
    cells_on_schedule,
    udp_crosses,
    unblock,
)
from support.processes import stall


@pytest.mark.parametrize("outer", [4, 6])
def test_everything_crosses_in_cells_that_others_can_decode(network, sites, outer, tmp_path):
    a, b = sites(outer_version=outer, interface={"KeyLogFile": "keys.txt"})
    b.peers[0]["Endpoint"] = None
    start_all(b, a)
    with Capture(network.port("gateway_a", "router")) as wan:
        for inner in (4, 6):
            assert udp_crosses(network, HOST_B[inner], size=4000)
            assert_tcp_crosses(network, inner)
            assert_pings_cross(network["host_a"], HOST_B[inner])
        before_the_pattern = time.time()
        network["host_a"].run(
            "ping", "-c1", "-Q", "0xb9", "-t", "9", "-Mdont", "-p", "5ec2e7", HOST_B[4]
        )

    for outgoing in (True, False):
        cells = wan.udp(outgoing)
        # Up to the UDP checksum, every header is the same: DSCP, ECN, ID, DF, TTL, flow label.
        (headers,) = {frame.data[: 26 if outer == 4 else 46] for frame in cells}
        assert {frame.size for frame in cells} == {1400}
        assert headers.hex().startswith("450005780000400" if outer == 4 else "600000000550")
    assert all(bytes.fromhex("5ec2e7") * 2 not in frame.data for frame in wan.frames)

    sent = wan.udp(outgoing=True)
    last = sent[-max(150, sum(frame.time >= before_the_pattern for frame in sent)) :]
    write_pcap(tmp_path / "wan.pcap", last)
    opened = [scapy_open(frame.udp_payload, logged_keys(a.folder / "keys.txt")) for frame in last]
    assert {next_header for next_header, _ in opened} == {144}
    assert any(bytes.fromhex("5ec2e7") * 8 in payload for _, payload in opened)
    by_tshark = tshark_open(tmp_path / "wan.pcap", b.folder / "keys.txt", tmp_path)
    assert by_tshark == [(True, payload + b"\x00\x90") for _, payload in opened]


@pytest.mark.alone
def test_the_gap_between_cells_is_the_same_idle_and_saturated(network, sites):
    a, b = sites(peer={"Rate": "2800kbps"})
    start_all(a, b)
    for work in (lambda: None, lambda: assert_tcp_crosses(network)):
        cells_on_schedule(a, network.port("gateway_a", "router"), True, 0.004, work)


def test_jumbo_packets_cross_in_the_smallest_cells(network, sites):
    a, b = sites(interface={"MTU": 9000}, peer={"PacketSize": 256})
    start_all(a, b)
    ping = a.node.run("ping", "-c1", "-Mdo", "-s8972", "10.9.0.2")
    assert "8980 bytes from" in ping.stdout


@pytest.mark.parametrize("offload", [True, False])
@pytest.mark.slow
@pytest.mark.alone
def test_with_and_without_offloads(network, sites, offload):
    a, b = sites(
        wan_offload=True,
        interface={"Offload": offload, "Timing": "relaxed"},
        peer={"Rate": "200Mbps"},
    )
    b.peers[0]["Rate"] = "10Mbps"
    start_all(a, b)
    with Capture(network.port("gateway_a", "router"), snap=64) as wan:
        for version in (4, 6):
            assert_tcp_crosses(network, version, 5_000_000)

    def ratio(gateway, packets, calls):
        return int(gateway.read("SurelinkTun", packets)[0]) / int(
            gateway.read("SurelinkTun", calls)[0]
        )

    batched = ratio(a, "count", "reads") > 2, ratio(b, "written", "writes") > 2
    assert (*batched, max(f.size for f in wan.frames) > 1400) == (offload,) * 3
    assert a.status()["socket"]["offloads"][:3] == (["gso", "gro", "tso"] if offload else [])


@pytest.mark.slow
@pytest.mark.alone
def test_send_errors_do_not_close_the_socket(network, sites):
    a, b = sites(interface={"Timing": "relaxed"}, peer={"Rate": "200Mbps"})
    b.peers[0]["Rate"] = "10Mbps"
    start_all(a, b)
    for harm, heal, error in (  # the words that glibc's and musl's messages share
        ("route del default", "route add default via 192.0.2.1", "unreachable"),
        ("link set router mtu 1300", "link set router mtu 1500", "Message too l"),
    ):
        a.node.ip(harm)
        wait_for(lambda error=error: error in a.read("SurelinkSocket", "last_error")[0], error)
        a.node.ip(heal)
        assert udp_crosses(network)
    assert a.read("SurelinkSocket", "offloads") == ["gro"]  # refused once, so cells go singly
    block(a.node, "udp dport 4500", hook="output")
    wait_for(lambda: a.read("SurelinkSocket", "last_error") == ["Operation not permitted"], "EPERM")
    unblock(a.node)
    assert_tcp_crosses(network)


@pytest.mark.alone
def test_a_stall_costs_slots_but_no_cell_and_causes_no_burst(network, sites):
    a, b = sites(interface={"Lead": "50ms"}, peer={"Rate": "1120kbps", "Slot": "10ms"})
    b.peers[0]["Endpoint"] = None  # so there is one handshake, and one sequence
    start_all(b, a)
    with Capture(network.port("gateway_a", "router"), snap=64) as wan:
        wait_for(lambda: len(wan.udp(outgoing=True)) > 30, "cells")
        stall(a.driver_pid, 0.3)
        resumed = time.time()
        wait_for(lambda: sum(f.time > resumed for f in wan.udp(outgoing=True)) > 30, "more cells")
    cells = [frame for frame in wan.udp(outgoing=True) if any(frame.udp_payload[:4])]
    sequences = [int.from_bytes(frame.udp_payload[4:8], "big") for frame in cells]
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    assert min(c.time - a.time for a, c in zip(cells, cells[3:], strict=False)) > 0.015
    assert int(a.read("SlotScheduler", "missed_slots")[0]) >= 28
    assert int(a.read("SurelinkSocket", "stalls")[0]) >= 1


def test_datagrams_from_the_tunnel_do_not_reach_the_port(network, sites):
    a, b = sites()
    start_all(a, b)
    with network["host_b"].socket(socket.AF_INET, socket.SOCK_DGRAM) as insider:
        insider.sendto(b"x" * 100, ("10.9.0.1", 4500))
    wait_for(lambda: "from_lan 1 " in a.read("SurelinkSocket", "drop_details")[0], "the drop")


def test_a_peer_is_answered_from_the_address_that_it_called(network, sites):
    a, b = sites()
    b.node.ip("address add 198.51.100.77/24 dev router")
    a.peers[0]["Endpoint"], b.peers[0]["Endpoint"] = "198.51.100.77:4500", None
    start_all(b, a)
    assert a.read("SurelinkSocket", "last_source") == ["198.51.100.77:4500"]


def start_graph(gateway, driver, name, **variables):
    gateway.node.spawn(
        *(driver.executable, "-u", gateway.folder / "control", ROOT / "configs" / name),
        *(f"{key}={value}" for key, value in variables.items()),
        env=driver.environment,
    )
    gateway.handlers().close()


def test_the_site_to_site_graph_is_a_peer_of_the_command(network, sites, driver):
    a, b = sites()
    key = a.folder / "private.key"
    start_graph(
        a, driver, "site-to-site.click", KEY=key, PEER=b.public_key, ENDPOINT="198.51.100.2:4500"
    )
    start_all(b)
    assert_tcp_crosses(network)


def test_the_bare_rfc_9347_graph(network, sites, driver):
    a, b = sites()
    start_graph(a, driver, "rfc9347.click", ENDPOINT="198.51.100.2:4500")
    start_graph(
        b,
        driver,
        "rfc9347.click",
        ENDPOINT="192.0.2.2:4500",
        ADDRESS="10.9.0.2/24",
        REMOTE="10.1.0.0/24",
    )
    sas = f"0x1001 {os.urandom(36).hex()}", f"0x1002 {os.urandom(36).hex()}"
    for gateway, (out, back) in ((a, sas), (b, sas[::-1])):
        with ControlSocket(gateway.folder / "control") as handlers:
            handlers.write("path/esp.install_out", out)
            handlers.write("path/esp.install_in", back)
    assert_tcp_crosses(network)


def test_an_offload_packet_of_hundreds_of_segments_is_cut_up_whole(network, sites):
    a, b = sites()
    network["host_b"].ip("route add 10.1.0.0/24 via 10.2.0.1 advmss 88")
    start_all(a, b)
    assert_tcp_crosses(network, size=200_000)
    (reads,), (packets,) = (a.read("SurelinkTun", name) for name in ("reads", "count"))
    assert int(packets) > 2000 and int(reads) < int(packets)
