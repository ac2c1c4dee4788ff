"""A hub with many idle peers, which call in from a few other processes."""

import os
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from lab.bench import meters
from lab.bench.loads import STOLEN
from lab.bench.results import Figures
from lab.capture import Capture
from lab.gateway import Gateway, GraphGateway, start_all
from lab.network import Network
from lab.node import LabError, wait_for
from ppm import units
from ppm.handlers import Handlers
from surelink import keys

WAVE = 200  # peers in one process
WITNESS = 99  # the number of a wave
SOURCES = 10  # its addresses, each with a socket that a share of those peers use


def spokes_of(
    network: Network, hub: Gateway, wave: int, peers: int, rate: str, router: str | None = None
) -> GraphGateway:
    """Also tells the hub of each. Without a router, they have a link of their own to the hub."""
    name, subnet = f"spokes{wave}", f"198.18.{wave}"
    network.add(name)
    neighbour = router or hub.node.name
    network.link(neighbour, name, subnet, f"2001:db8:{wave}")
    network.default_route(name, via=neighbour)
    endpoint = network.port(hub.node.name, router or name).ipv4
    spokes = GraphGateway(network, name, str(network.folder / f"{name}.click"), hub.driver)
    lines = ["require(library surelink.click);"]
    for source in range(min(SOURCES, peers)):
        own = f"{subnet}.{10 + source}"
        spokes.node.ip(f"address add {own}/24 dev {neighbour}")
        lines.append(
            f"socket{source} :: SurelinkSocket(4500, ADDRESS {own}, TIMING relaxed)"
            f" -> copies{source} :: Tee;"
        )
    for peer in range(peers):
        private = keys.generate()
        (spokes.folder / f"{peer}.key").write_text(keys.encode(private))
        public, address = keys.encode(keys.public_key(private)), f"10.9.{wave}.{peer}"
        hub.peers.append({"PublicKey": public, "AllowedIPs": address, "Rate": rate})
        port, source = divmod(peer, SOURCES)
        lines.append(
            f"Idle -> path{peer} :: SurelinkPath(RATE {rate}, SLOT 1ms, LEAD 2ms, CONGESTION delay,"
            f" MIN_RATE 100kbps, PROBES 2%, PEER '{hub.public_key}', ENDPOINT {endpoint}:4500) "
            f"-> socket{source}; "
            f"copies{source}[{port}] -> SurelinkKeys({peer}.key) -> [1]path{peer}[1] -> Discard;"
        )
    spokes.graph.write_text("\n".join(lines))
    return spokes


def _demote(pid: int) -> None:
    """The peers stand for other machines, so they must not keep the hub from a CPU."""
    for thread in meters.threads(pid):
        os.sched_setscheduler(int(thread.name), os.SCHED_OTHER, os.sched_param(0))


def _read(handlers: Handlers, name: str) -> int:
    return int(handlers.read(name))


def _demoted(spokes: GraphGateway) -> None:
    spokes.start()
    _demote(spokes.driver_pid)


def _until_all_are_up(hub: Gateway) -> float:
    """The seconds from when the hub first answers. Its peers are calling already."""
    with hub.handlers() as handlers:
        started = time.monotonic()
        for name in handlers.read("list").split():
            if name.endswith("/esp"):
                wait_for(lambda: handlers.read(f"{name}.state") == "up", "the peers", 90)  # noqa: B023
    return time.monotonic() - started


def _gap_in_a_reload(network: Network, hub: Gateway) -> Figures:
    """In the stream to one more peer, which has a cell in each slot, while yet another is added."""
    witness = spokes_of(network, hub, WITNESS, 1, "12Mbps")
    hub.peers[-1] |= {"Congestion": "off"}
    hub.reload()
    _demoted(witness)
    witness.wait_until_up()
    time.sleep(3)
    newcomer = keys.encode(keys.public_key(keys.generate()))
    hub.peers.append({"PublicKey": newcomer, "AllowedIPs": "10.8.0.1", "Rate": "100kbps"})
    with Capture(network.port("hub", witness.node.name), snap=64) as wan:
        time.sleep(0.2)
        started = time.monotonic()
        if "has reloaded" not in (said := hub.reload()):
            raise LabError(said)
        took = time.monotonic() - started
        time.sleep(0.5)
    times = [frame.time for frame in wan.udp(outgoing=True)]
    return {
        "reload, s": took,
        "longest gap in a reload, ms": 1000 * max(b - a for a, b in pairwise(times)),
        "driver after reloads, MB": meters.memory([hub.driver_pid]) / 1e6,
    }


def _many_prefixes(driver: str, _: int) -> Figures:
    with Network(direct=True) as network:
        network.add("hub")
        hub = Gateway(network, "hub", driver)
        spokes = spokes_of(network, hub, 0, 1, "1Mbps")
        hub.peers[0]["AllowedIPs"] = ", ".join(f"11.{n >> 8}.{n & 255}.0/24" for n in range(40_000))
        start_all(hub, spokes)
        return _gap_in_a_reload(network, hub)


def _measure(driver: str, peers: int, rate: str, seconds: int) -> Figures:
    with Network(direct=True) as network:
        network.add("hub")
        hub = Gateway(network, "hub", driver)
        for wave, first in enumerate(range(0, peers, WAVE)):
            _demoted(spokes_of(network, hub, wave, min(WAVE, peers - first), rate))
        started = time.monotonic()
        hub.start()
        hub.handlers().close()
        figures = {"start, s": time.monotonic() - started}
        figures["until all callers are up, s"] = _until_all_are_up(hub)
        hub.wait_until_running()

        pid, handlers = hub.driver_pid, network.cleanup.enter_context(hub.handlers())
        schedulers = [n for n, kind in handlers.elements().items() if kind == "SlotScheduler"]

        def total(handler: str) -> int:
            return sum(_read(handlers, f"{name}.{handler}") for name in schedulers)

        time.sleep(3)  # for the rates to rise
        before = total("slots"), total("missed_slots")
        wire, stolen, driver_cpu, monitor_cpu = meters.per_second(
            seconds,
            partial(_read, handlers, "socket.sent_bytes"),
            meters.stolen_seconds,
            partial(meters.cpu_seconds, [pid], without="surelink-idle"),
            partial(meters.cpu_seconds, [hub.monitor_pid]),
        )
        sent, missed = total("slots") - before[0], total("missed_slots") - before[1]
        figures |= {
            "missed slots, %": 100 * missed / (sent + missed),
            STOLEN: 100 * stolen,
            "wire rate, % of configured": 100 * 8 * wire / (peers * units.rate(rate)),
            "sender threads": meters.thread_names(pid).count("surelink-send"),
            "driver without KeepBusy, % of a core": 100 * driver_cpu,
            "monitor, % of a core": 100 * monitor_cpu,
            "driver, MB": meters.memory([pid]) / 1e6,
            "monitor, MB": meters.memory([hub.monitor_pid]) / 1e6,
        }
        return figures | (_gap_in_a_reload(network, hub) if peers > 1 else {})


def _case(peers: int, rate: str, driver: str, seconds: int) -> Figures:
    one, many = _measure(driver, 1, rate, 1), _measure(driver, peers, rate, 2 * seconds)
    more = sum(many[figure] - one[figure] for figure in ("driver, MB", "monitor, MB"))
    return many | {"memory for each further peer, KB": 1000 * more / (peers - 1)}


CASES: dict[str, Callable[[str, int], Figures]] = {
    "hub-10": partial(_case, 10, "10Mbps"),
    "hub-100": partial(_case, 100, "1Mbps"),
    "hub-300": partial(_case, 300, "100kbps"),
    "hub-1000": partial(_case, 1000, "100kbps"),
    "hub-1000-slow": partial(_case, 1000, "32kbps"),  # for hosts that cannot carry the last
    "prefixes": _many_prefixes,
}
