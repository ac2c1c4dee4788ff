"""What is sent through a tunnel that is running, and measured meanwhile."""

import socket
import statistics
import sys
import time
from functools import partial

from lab.bench import meters, small_packets
from lab.bench.results import Figures
from lab.bench.tunnels import HOST_A, HOST_B, Surelink, Tunnel
from lab.traffic import Bulk, Ping

WARM_UP = 1  # seconds, which do not count
STOLEN = "CPU time lost to a hypervisor, %"


def _latency(ping: Ping, when: str) -> Figures:
    times = [1000 * seconds for seconds in ping.times()] or [float("inf")]
    return {f"ping {when}, median, ms": statistics.median(times)}


def idle(tunnel: Tunnel) -> Figures:
    return _latency(Ping(tunnel.network["host_a"], HOST_B, 40, 0.0213), "when idle")


def _watch(tunnel: Tunnel, what: str, seconds: float) -> tuple[float, Figures]:
    """The cores that both gateways keep busy, and the wire rates of a padded tunnel."""
    cpu = partial(meters.cpu_seconds, [pid for end in tunnel.pids for pid in end])
    wires = [partial(tunnel.wire_bytes, n) for n in (0, 1)] if isinstance(tunnel, Surelink) else []
    cores, stolen, *rates = meters.per_second(seconds, cpu, meters.stolen_seconds, *wires)
    figures = {
        f"{what}: wire rate {way}, Mbit/s": rate * 8 / 1e6
        for way, rate in zip(("out", "back"), rates, strict=False)
    }
    return cores, figures | {f"{what}: {STOLEN}": 100 * stolen}


def tcp(tunnel: Tunnel, what: str, seconds: int, both_ways: bool = False) -> Figures:
    a, b = tunnel.network["host_a"], tunnel.network["host_b"]
    flows = [Bulk(a, b, HOST_B, seconds, omit=WARM_UP)]
    if both_ways:
        flows.append(Bulk(b, a, HOST_A, seconds, omit=WARM_UP))
    time.sleep(WARM_UP)
    ping = Ping(a, HOST_B, round((seconds - 0.5) / 0.0513), 0.0513)
    cores, wire = _watch(tunnel, what, seconds - 0.3)
    memory = meters.memory(tunnel.pids[0])
    goodput = sum(flow.goodput() for flow in flows) / 1e9
    return {
        f"{what}, Gbit/s": goodput,
        **wire,
        f"{what}: cores per Gbit/s, at both ends together": cores / max(goodput, 1e-9),
        **_latency(ping, f"beside {what}"),
        f"{what}: memory of a gateway, MB": memory / 1e6,
    }


def small(tunnel: Tunnel, what: str, seconds: float, offered: float) -> Figures:
    """The source's link carries single packets, as a wire does. The sink's kernel counts them."""
    source, sink = tunnel.network["host_a"], tunnel.network["host_b"]
    source.ip("link set dev gateway_a gso_max_segs 1")
    with sink.socket(socket.AF_INET, socket.SOCK_DGRAM) as unread:
        unread.bind(("", 9))
        child = source.spawn(sys.executable, small_packets.__file__, HOST_B, offered, seconds + 0.7)
        time.sleep(0.4)
        before, start = meters.received_datagrams(sink), time.monotonic()
        _, wire = _watch(tunnel, what, seconds)
        rate = (meters.received_datagrams(sink) - before) / (time.monotonic() - start)
        child.wait(seconds + 10)
    source.ip("link set dev gateway_a gso_max_segs 65535")
    return {f"{what}, thousands a second": rate / 1e3, **wire}
