"""What a cell costs in each stage of a running gateway, from the CPU time of its threads.

It includes the system calls and wake-ups, at 1.5 Gbit/s with relaxed timing, first idle and then
under one flow. What `Threads` should reach is derived from it. The first thread is the busiest:
it seals and opens its even share of the cells, does the LAN's work for all of them, and may be busy
for nine tenths of the time. What passing packets between threads adds is not known.
"""

import time
from functools import partial

from lab.bench import meters
from lab.bench.loads import STOLEN
from lab.bench.results import Figures
from lab.bench.tunnels import CELL, HOST_B, Surelink
from lab.gateway import site_pair
from lab.network import Network
from lab.topologies import two_sites
from lab.traffic import Bulk

RATE, BACK = 1_500_000_000, 30_000_000


def _costs(tunnel: Surelink, seconds: int) -> list[float]:
    """In µs for a cell from A: A's graph, A's sender and B's graph. Last, the time stolen."""
    a, b = (gateway.driver_pid for gateway in tunnel.gateways)
    wire, stolen, graph_a, all_a, graph_b = meters.per_second(
        seconds,
        partial(tunnel.wire_bytes, 0),
        meters.stolen_seconds,
        partial(meters.cpu_seconds, [a], without="surelink-send"),
        partial(meters.cpu_seconds, [a]),
        partial(meters.cpu_seconds, [b], without="surelink-send"),
    )
    return [*(1e6 * cpu * CELL / wire for cpu in (graph_a, all_a - graph_a, graph_b)), stolen]


def measure(driver: str, seconds: int) -> Figures:
    with Network(direct=True) as network:
        two_sites.build(network, wan_offload=True)
        tunnel = Surelink(network, site_pair(network), driver, "relaxed")
        tunnel.rates = (RATE, BACK)
        with tunnel.running():
            sealing, sending, opening, stolen = _costs(tunnel, seconds)
            flow = Bulk(network["host_a"], network["host_b"], HOST_B, seconds + 1, omit=1)
            time.sleep(1)
            reading, _, writing, more_stolen = _costs(tunnel, seconds)
            flow.goodput()
    return {
        "making and sealing an empty cell, µs": sealing,
        "sending it, µs": sending,
        "receiving and opening it, µs": opening,
        "more for a full one at the sender, µs": reading - sealing,
        "more for a full one at the receiver, µs": writing - opening,
        STOLEN: 50 * (stolen + more_stolen),
    }
