"""Routers that are Click from device to device."""

import socket
from contextlib import ExitStack

import pytest

from lab.capture import Capture
from lab.gateway import GraphGateway, site_pair, start_all
from lab.node import wait_for
from lab.topologies import click_routers, three_paths, two_sites
from lab.traffic import Ping, flood, transfer
from support.lans import HOST_B, assert_tcp_crosses, cells_on_schedule, udp_crosses

pytestmark = pytest.mark.slow


def ping(network, *arguments):
    return network["host_a"].run("ping", "-nc1", "-W30", *arguments, check=False).stdout


@pytest.mark.alone
def test_tcp_crosses_two_ip_routers_and_the_wan_shows_only_cells(network, click):
    two_sites.build(network)
    pair = click_routers.gateways(network, click.name)
    for router in pair:
        router.variables |= {"RATE": "2800kbps", "CONGESTION": "off"}
    start_all(*pair)
    assert udp_crosses(network, size=4000)

    def provoke():
        assert_tcp_crosses(network)
        assert "ttl=62" in ping(network, HOST_B[4])
        assert "From 10.1.0.1 icmp_seq=1 Time to live exceeded" in ping(network, "-t1", HOST_B[4])
        assert "From 10.2.0.1 icmp_seq=1 Time to live exceeded" in ping(network, "-t2", HOST_B[4])
        assert "Net Unreachable" in ping(network, "192.0.2.1")
        assert "1 received" in ping(network, "10.1.0.1") and "1 received" in ping(
            network, "10.2.0.1"
        )
        flood(network["host_a"], "198.51.100.1", 0.3).wait()

    for work in (lambda: None, provoke):
        sent = cells_on_schedule(pair[0], network.port("router", "gateway_a"), False, 0.004, work)
        assert {
            (frame.size, frame.data[1], frame.data[6:10], frame.data[12:26]) for frame in sent
        } == {(1400, 0, bytes.fromhex("0000fa11"), bytes.fromhex("c0000202c6336402119411940564"))}


def test_a_bridge_joins_two_segments(network, click):
    two_sites.build(network)
    a, b = (GraphGateway(network, f"gateway_{site}", "bridge.click", click.name) for site in "ab")
    for number, (site, own, other) in enumerate((("a", a, b), ("b", b, a)), start=1):
        host, far = network.port(f"host_{site}", own.node.name), other.node.name
        host.finish_checksums()
        host.node.ip(f"address add 10.7.0.{number}/24 dev {host.device}")
        own.node.ip(f"address flush dev host_{site}")
        own.variables |= {"PEER": other.public_key, "LAN_DEVICE": f"host_{site}"}
        own.variables |= {"ENDPOINT": f"{network.port(far, 'router').ipv4}:4500"}
        own.variables |= {"HERE": f"10.9.0.{number}", "THERE": f"10.9.0.{3 - number}"}
        own.variables["TIMING"] = "relaxed"
    start_all(a, b)
    data = bytes(range(256)) * 1000
    with Capture(network.port("router", "gateway_a")) as wan:
        assert transfer(network["host_a"], network["host_b"], "10.7.0.2", data) == data
        assert "ttl=64" in ping(network, "-Mdo", "-s1472", "10.7.0.2")
    assert {frame.size for frame in wan.udp(True) + wan.udp(False)} == {1400}


@pytest.mark.parametrize("caller", ["the router", "both"])
def test_an_ip_router_and_surelink_run_are_each_others_peers(network, click, driver, caller):
    two_sites.build(network)
    unused, gateway = site_pair(
        network, driver.name, interface={"Timing": "relaxed", "Monitor": "false"}
    )
    unused.folder.rename(unused.folder.with_name("unused"))
    router = click_routers.ip_router(network, "a", click.name)
    router.variables["PEER"] = gateway.public_key
    gateway.peers[0] |= {"PublicKey": router.public_key, "Congestion": "delay"}
    if caller != "both":
        gateway.peers[0]["Endpoint"] = None
    start_all(gateway, router)
    assert_tcp_crosses(network)
    data = bytes(range(256)) * 1000
    assert transfer(network["host_b"], network["host_a"], "10.1.0.2", data) == data
    for end in (router, gateway):
        wait_for(lambda e=end: e.read("CongestionFeedback", "state") == ["following"], "feedback")


def test_a_plain_router_balances_three_next_hops(network, click):
    three_paths.build(network)
    network.hand_to_click("gateway_a")
    balancer = GraphGateway(network, "gateway_a", "balancer.click", click.name)
    balancer.variables |= {"LAN_DEVICE": "host_a", "WEIGHTS": "2 1 1"}
    for n, hop in enumerate(three_paths.ROUTERS):
        balancer.variables[f"DEVICE_{n}"] = hop
        network.route(hop, "gateway_a", "10.1.0.0/24")
        network.route(hop, "gateway_b", "10.2.0.0/24")
    network.route("gateway_b", "router_0", "10.1.0.0/24")
    network["gateway_b"].sysctl("net.ipv4.conf.all.rp_filter", 2)
    balancer.start()
    wait_for(lambda: Ping(network["host_a"], HOST_B[4], 1, 1).times(), "the router")
    assert_tcp_crosses(network)

    def ports_by_hop():
        with ExitStack() as stack:
            hops = [
                stack.enter_context(Capture(network.port(r, "gateway_a")))
                for r in three_paths.ROUTERS
            ]
            sender = stack.enter_context(
                network["host_a"].socket(socket.AF_INET, socket.SOCK_DGRAM)
            )
            sender.bind(("10.1.0.2", 7))

            def seen():
                return [{f.data[22:24] for f in hop.udp(outgoing=False)} for hop in hops]

            def send_what_is_missing():
                """In small batches, for which the router's queues have room."""
                arrived = {int.from_bytes(port, "big") for port in set().union(*seen())}
                missing = sorted(set(range(1000, 1600)) - arrived)
                for port in missing[:40]:
                    sender.sendto(b"x", (HOST_B[4], port))
                return not missing

            wait_for(send_what_is_missing, "every flow")
        return seen()

    before = ports_by_hop()
    assert sum(map(len, before)) == 600
    assert [len(ports) for ports in before] == pytest.approx([300, 150, 150], abs=60)
    with balancer.handlers() as handlers:
        handlers.write("split.weights", "2 0 1")
    after = ports_by_hop()
    assert after[0] > before[0] and not after[1] and after[2] > before[2]
