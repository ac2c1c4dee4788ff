"""Paths on several of Click's threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.bench import meters
from lab.gateway import GraphGateway, start_all
from lab.topologies import two_sites
from support.lans import assert_tcp_crosses

pytestmark = pytest.mark.slow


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
