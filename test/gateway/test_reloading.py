"""The streams while a graph loads."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.gateway import start_all
from ppm.handlers import HandlerError
from support.lans import assert_pings_cross, assert_tcp_crosses

pytestmark = pytest.mark.slow


def test_traffic_flows_for_as_long_as_the_driver_loads_a_graph(network, sites):
    a, b = sites()
    start_all(a, b)
    os.mkfifo(pipe := a.folder / "slow.pcap")
    graph = f"FromDump({pipe}) -> Discard"
    with a.handlers() as handlers, ThreadPoolExecutor(1) as pool:
        handlers._socket.settimeout(None)
        swap = pool.submit(handlers.write, "socket.hotconfig", graph)
        with pipe.open("w") as text:  # which waits for the driver, and then keeps it waiting
            assert_tcp_crosses(network)
            text.write("no capture, but long enough to seem one")
        with pytest.raises(HandlerError, match="FromDump"):
            swap.result()
    assert_tcp_crosses(network)
    assert "reloaded" in a.reload()
    assert_pings_cross(network["host_a"], "10.2.0.2")
    assert a.read("SurelinkSocket", "placed") == ["true"]
    if not a.read("SurelinkSocket", "timing_lacks")[0]:
        assert os.sched_getparam(a.driver_pid).sched_priority > 0
