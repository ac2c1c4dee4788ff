"""Faults of links and hosts that must not leave a working link unused, or lose data."""

import os
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.capture import Capture
from lab.gateway import site_pair, start_all
from lab.node import PATIENCE, wait_for
from lab.soak.faults import build as three_path_pair
from lab.topologies import two_sites
from lab.topologies.three_paths import ROUTERS
from support.guards import warnings
from support.lans import HOST_B, block, udp_crosses, unblock

pytestmark = pytest.mark.slow


def pair(network, driver, **peer):
    two_sites.build(network)
    interface = {"Timing": "relaxed", "Monitor": False}
    return site_pair(network, driver.name, interface=interface, peer={"Rate": "4Mbps", **peer})


def nft(node, hook, priority, rule, kind="filter"):
    chain = f"type {kind} hook {hook} priority {priority}; {rule};"
    node.run("nft", f"table ip {hook} {{ chain c {{ {chain} }}; }}")


def drops(gateway, reason):
    return gateway.status()["drops"].get(reason, {"count": 0})["count"]


def test_a_caller_gets_round_a_nats_broken_entry_and_keeps_its_port_in_a_reload(network, driver):
    a, b = pair(network, driver)
    a.interface["Isolate"], b.peers[0]["Endpoint"] = "true", None
    b.node.ip("route del default")
    nft(network["router"], "forward", 0, "ct state invalid drop")
    nft(network["router"], "postrouting", 100, "udp dport 9 masquerade", "nat")
    b.start()
    a.start()
    wait_for(lambda: int(b.read("SurelinkESP", "initiations_received")[0]), "a call")
    nft(network["router"], "postrouting", 100, "oifname gateway_b masquerade", "nat")
    assert udp_crosses(network)
    seen = b.read("SurelinkESP", "endpoint")
    assert not seen[0].endswith(":4500")
    a.reload()
    assert udp_crosses(network) and b.read("SurelinkESP", "endpoint") == seen
    a.node.ip("address add 192.0.2.3/24 dev router")
    a.peers[0] |= {"Endpoint": None, "paths": [{"Endpoint": "198.51.100.2:4500"}]}
    a.peers[0]["paths"][0]["LocalAddress"] = "192.0.2.3"
    a.reload()
    wait_for(lambda: b.read("SurelinkESP", "endpoint") != seen, "the new address to be used")


def test_an_uplink_that_hangs_stops_no_other(network, driver):
    a, b = three_path_pair(network, driver.name)
    a.peers[0] |= {"Rate": "40Mbps", "Congestion": "off"}
    start_all(b, a)
    stuck = ROUTERS[2]
    router = a.node.run("ip", "neighbour", "show", "198.18.2.1").stdout.split()[4]
    a.node.ip(f"neighbour replace 198.18.2.1 lladdr {router} dev {stuck} nud permanent")
    a.node.run(*f"tc qdisc replace dev {stuck} root tbf rate 8bit burst 1600 limit 99mb".split())
    wait_for(lambda: drops(a, "send_error") > 10_000, "its socket to fill")
    assert b.read("SurelinkESP", "state") == ["up", "up", "silent"] and udp_crosses(network)


def test_ipv6_paths_with_a_device_and_an_address_each_leave_by_their_own(network, driver):
    a, b = three_path_pair(network, driver.name)
    for n, (router, path) in enumerate(zip(ROUTERS, a.peers[0]["paths"], strict=True)):
        path |= {"Endpoint": "[2001:db8:2::2]:4500", "LocalAddress": f"2001:db8:1:{n}::2"}
        path["Device"] = router
        a.node.ip(f"route replace 2001:db8:2::/64 via 2001:db8:1:{n}::1 metric {n + 1}")
        if n:
            network.route(router, "gateway_b", "2001:db8:2::/64")
    start_all(b, a)
    for n, router in enumerate(ROUTERS):
        with Capture(network.port(router, "gateway_a")) as wan:
            wait_for(lambda: len(wan.udp(outgoing=False)) > 20, f"cells on {router}")
        own = socket.inet_pton(socket.AF_INET6, f"2001:db8:1:{n}::2")
        assert all(own in frame.data[:60] for frame in wan.udp(outgoing=False))


@pytest.mark.parametrize("route_back, device", [(True, None), (True, ROUTERS[1]), (False, None)])
def test_an_answer_leaves_from_the_address_and_by_the_way_that_the_call_came(
    network, driver, route_back, device
):
    a, b = three_path_pair(network, driver.name)
    a.peers[0]["paths"], b.peers[0]["paths"] = [{"Endpoint": "198.19.9.9:4500"}], [{}]
    b.peers[0]["paths"][0]["Device"] = device
    a.node.ip("route add 198.19.9.9 via 198.18.1.1")
    network[ROUTERS[1]].ip("route add 198.19.9.9 via 198.19.1.2")
    network.route(ROUTERS[0], "gateway_a", "198.18.1.0/24")
    b.node.ip("address add 198.19.9.9/32 dev lo", "route del 198.18.1.0/24")
    if route_back:
        b.node.ip("route add default via 198.19.1.1 metric 99")
    start_all(b, a)

    def sources_on(router):
        with Capture(network.port(router, "gateway_b")) as wan:
            wait_for(lambda: len(wan.udp(outgoing=False)) > 20, f"cells on {router}")
        return {socket.inet_ntoa(frame.data[12:16]) for frame in wan.udp(outgoing=False)}

    assert sources_on(ROUTERS[route_back]) == {"198.19.9.9"}
    if route_back and not device:
        b.node.ip("route del default via 198.19.1.1 metric 99")
        assert sources_on(ROUTERS[0]) == {"198.19.9.9"}


@pytest.mark.alone
def test_damage_is_loss_and_only_a_full_buffer_voids_reports(network, driver):
    a, b = pair(network, driver, Congestion="delay", MinRate="4Mbps")
    start_all(a, b)
    block(network["router"], "iifname gateway_a udp dport 4500 numgen inc mod 4 0")
    with network["router"].socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP) as raw:

        def loss_is_reported():  # a veth checks no checksum of a real cell, so these stand in
            raw.sendto(struct.pack("!4H", 9, 4500, 1008, 1) + bytes(1000), ("198.51.100.2", 0))
            return int(a.read("CongestionFeedback", "lost")[0]) > 100

        wait_for(loss_is_reported, "the loss to be reported")
    assert drops(b, "damaged") > 0 and drops(b, "overflow") == 0

    unblock(network["router"])
    pid = b.driver_pid
    with network["router"].socket(socket.AF_INET, socket.SOCK_DGRAM) as flood:

        def overflows_on():
            os.kill(pid, signal.SIGSTOP)
            try:
                for _ in range(12_000):
                    flood.sendto(b"\1" * 1400, ("198.51.100.2", 4500))
            finally:
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.2)  # for it to catch up
            return float(b.read("SurelinkSocket", "overflowing")[0]) > 5

        wait_for(overflows_on, "lasting overflows")
        wait_for(lambda: overflows_on() and "overflowing" in warnings(b), "the warning")


def test_cells_fit_the_device_without_a_search(network, driver):
    a, b = pair(network, driver)
    a.node.ip("link set router mtu 1300")
    start_all(a, b)
    assert a.read("SurelinkESP", "current_packet_size") == ["1280"] and drops(a, "send_error") == 0
    a.node.ip("link set router mtu 1290", "link set router mtu 1280", "link set router mtu 1250")
    wait_for(lambda: a.read("SurelinkESP", "current_packet_size") == ["1200"], "smaller cells")


@pytest.mark.parametrize("how", ["reload", "stop", "kill"])
def test_what_was_acknowledged_in_an_outage_arrives_or_both_hosts_are_reset(network, driver, how):
    keys = {"Persist": "1h", "PersistBuffer": "4MB", "PersistByRtt": False}
    a, b = pair(network, driver, **keys)
    start_all(a, b)
    data = os.urandom(300_000)
    with (
        network["host_a"].socket(socket.AF_INET, socket.SOCK_STREAM) as client,
        network["host_b"].socket(socket.AF_INET, socket.SOCK_STREAM) as listener,
        ThreadPoolExecutor() as pool,
    ):
        listener.bind((HOST_B[4], 0))
        listener.listen()
        client.settimeout(PATIENCE)
        client.connect(listener.getsockname())
        with listener.accept()[0] as server, server.makefile("rb") as stream:
            server.settimeout(PATIENCE)
            block(network["router"], "meta l4proto udp")
            wait_for(lambda: a.read("TCPPersist", "state") == ["holding"], "the outage")
            client.sendall(data[:1000])
            sending = pool.submit(client.sendall, data[1000:])
            wait_for(lambda: int(a.read("TCPPersist", "promised_bytes")[0]) == len(data), "acks")
            sending.result()
            if how == "reload":
                assert "has reloaded" in a.reload()
            else:
                a.process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
                a.process.wait(PATIENCE)
                a.start()
                a.wait_until_running()
            unblock(network["router"])
            if how != "kill":
                assert stream.read(len(data)) == data
                return
            for end in (client, server):
                with pytest.raises(ConnectionResetError):
                    end.recv(1)


@pytest.mark.parametrize("left", [b"", b"surelink-usage 1\nuntil 17", bytes(40)])
def test_a_usage_file_that_is_damaged_or_cannot_be_written_only_degrades(
    network, either_driver, left
):
    a, b = pair(network, either_driver)
    state = a.folder / "disk"
    state.mkdir()
    (state / "usage").write_bytes(left)
    a.peers[0] |= {"DataCap": "9TB", "UsageFile": state / "usage"}
    start_all(a, b)
    assert "was damaged" in warnings(a)["usage_file"]
    state.chmod(0o500)  # which binds root too, as the gateway has given up its say over files
    assert "has reloaded" in a.reload()
    wait_for(lambda: "cannot be written" in warnings(a)["usage_file"], "the warning")
    assert udp_crosses(network) and a.status()["health"] == "degraded"
