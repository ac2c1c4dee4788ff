"""configs/dpdk.click, with `surelink run` as its peer."""

import os
import statistics

import pytest

from lab.gateway import site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from lab.traffic import flood, transfer
from support.dpdk import dpdk_gateway, need_dpdk
from support.lans import HOST_B, assert_tcp_crosses, cells_on_schedule, udp_crosses
from surelink import keys

GAP = 0.004


@pytest.fixture(scope="session")
def fastclick(click):
    need_dpdk(click)
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the DPDK gateway needs two CPUs")


@pytest.mark.alone
def test_traffic_crosses_and_cells_wait_for_their_departures(fastclick, network):
    two_sites.build(network)
    unused, peer = site_pair(network, "embedded", interface={"Timing": "relaxed"})
    unused.folder.rename(unused.folder.with_name("unused"))
    gateway = dpdk_gateway(network)
    # Both threads share their CPUs with the test. Hence a long lead, and no search for the MTU,
    # which would take a probe that stalls have held up for a lost one.
    gateway.variables["MIN_PACKET_SIZE"] = peer.peers[0]["MinPacketSize"] = 1400
    gateway.variables |= {"RATE": "2800kbps", "CONGESTION": "off", "LEAD": "50ms"}
    gateway.variables["PEER"], peer.peers[0]["PublicKey"] = peer.public_key, gateway.public_key
    start_all(peer, gateway)
    assert udp_crosses(network, timeout=10)

    def ping(*arguments):
        return network["host_a"].run("ping", "-nc1", "-W30", *arguments, check=False).stdout

    def provoke():
        assert_tcp_crosses(network, size=100_000)
        data = bytes(range(256)) * 400
        assert transfer(network["host_b"], network["host_a"], "10.1.0.2", data) == data
        assert "From 10.1.0.1 icmp_seq=1 Time to live exceeded" in ping("-t1", HOST_B[4])
        assert "Net Unreachable" in ping("192.0.2.1")
        assert "1 received" in ping("10.1.0.1")
        flood(network["host_a"], "198.51.100.1", 0.3).wait()

    for work in (lambda: None, provoke):
        sent = cells_on_schedule(gateway, network.port("router", "gateway_a"), False, GAP, work)
        assert {(frame.size, frame.data[12:24].hex()) for frame in sent} == {
            (1400, "c0000202c633640211941194")
        }
    # Cells that were sent when they were sealed would not be waiting.
    waiting = [int(gateway.read("DepartureQueue", "length")[0]) for _ in range(5)]
    assert statistics.median(waiting) >= 5
    assert gateway.read("DepartureQueue", "drops") == ["0"]
    assert gateway.stop() == 0, gateway.log
    assert "CLEAR" not in gateway.log


@pytest.mark.alone
def test_a_port_that_keeps_old_annotations_gets_a_warning(fastclick, network, tmp_path):
    two_sites.build(network)
    gateway = dpdk_gateway(network)
    careless = tmp_path / "careless.click"
    careless.write_text(gateway.graph.read_text().replace("CLEAR true) -> [0]wan", ") -> [0]wan"))
    gateway.graph = careless
    gateway.variables["PEER"] = keys.encode(keys.public_key(keys.generate()))
    gateway.start()
    wait_for(lambda: "give from_wan the argument CLEAR true" in gateway.log, "the warning")
    assert "give from_lan" not in gateway.log
