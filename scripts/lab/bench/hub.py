"""A hub with many idle peers, which all call in from one other process."""

import time
from collections.abc import Callable
from functools import partial

from lab.bench import meters
from lab.bench.results import Figures
from lab.gateway import Gateway, GraphGateway
from lab.network import Network
from ppm import units
from ppm.handlers import Handlers
from surelink import keys

SOURCES = 20  # addresses, each with a socket that its share of the peers use


def _spoke_graph(spokes: GraphGateway, hub: Gateway, peers: int, rate: str) -> str:
    """Also tells the hub of each."""
    lines = ["require(library surelink.click);"]
    for source in range(min(SOURCES, peers)):
        spokes.node.ip(f"address add 192.0.2.{10 + source}/24 dev hub")
        lines.append(
            f"socket{source} :: SurelinkSocket(4500, ADDRESS 192.0.2.{10 + source}, TIMING relaxed)"
            f" -> copies{source} :: Tee;"
        )
    for peer in range(peers):
        private = keys.generate()
        (spokes.folder / f"{peer}.key").write_text(keys.encode(private))
        public, address = keys.encode(keys.public_key(private)), f"10.9.{peer >> 8}.{peer & 255}"
        hub.peers.append({"PublicKey": public, "AllowedIPs": address, "Rate": rate})
        port, source = divmod(peer, SOURCES)
        lines.append(
            f"Idle -> path{peer} :: SurelinkPath(RATE {rate}, SLOT 1ms, LEAD 2ms, CONGESTION delay,"
            f" MIN_RATE 100kbps, PROBES 2%, PEER '{hub.public_key}', ENDPOINT 192.0.2.1:4500) "
            f"-> socket{source}; "
            f"copies{source}[{port}] -> SurelinkKeys({peer}.key) -> [1]path{peer}[1] -> Discard;"
        )
    return "\n".join(lines)


def _read(handlers: Handlers, name: str) -> int:
    return int(handlers.read(name))


def _total(hub: Gateway, handler: str) -> int:
    return sum(map(int, hub.read("SlotScheduler", handler)))


def _measure(driver: str, peers: int, rate: str, seconds: int) -> Figures:
    with Network(direct=True) as network:
        network.add("hub", "spokes")
        network.link("hub", "spokes", "192.0.2", "2001:db8")
        hub = Gateway(network, "hub", driver)
        spokes = GraphGateway(network, "spokes", str(network.folder / "spokes.click"), driver)
        spokes.graph.write_text(_spoke_graph(spokes, hub, peers, rate))
        started = time.monotonic()
        hub.start()
        hub.wait_until_running()
        figures = {"start, s": time.monotonic() - started}
        spokes.start()
        spokes.handlers().close()
        started = time.monotonic()
        while set(hub.read("SurelinkESP", "state")) != {"up"} and time.monotonic() < started + 120:
            time.sleep(0.5)
        figures["until all peers are up, s"] = time.monotonic() - started
        hub.wait_until_up()
        time.sleep(3)  # for the rates to rise

        pid, handlers = hub.driver_pid, network.cleanup.enter_context(hub.handlers())
        before = _total(hub, "slots"), _total(hub, "missed_slots")
        wire, driver_cpu, monitor_cpu = meters.per_second(
            seconds,
            partial(_read, handlers, "socket.sent_bytes"),
            partial(meters.cpu_seconds, [pid], without="surelink-idle"),
            partial(meters.cpu_seconds, [hub.monitor_pid]),
        )
        sent, missed = _total(hub, "slots") - before[0], _total(hub, "missed_slots") - before[1]
        figures |= {
            "missed slots, %": 100 * missed / (sent + missed),
            "wire rate, % of configured": 100 * 8 * wire / (peers * units.rate(rate)),
            "sender threads": meters.thread_names(pid).count("surelink-send"),
            "driver without KeepBusy, % of a core": 100 * driver_cpu,
            "monitor, % of a core": 100 * monitor_cpu,
            "driver, MB": meters.memory([pid]) / 1e6,
            "monitor, MB": meters.memory([hub.monitor_pid]) / 1e6,
        }
        before_reload = _total(hub, "missed_slots")
        hub.reload()
        time.sleep(0.5)
        slots = min(units.rate(rate) / 8 / 1400 / 1000, 1)  # of a path, in a millisecond
        missed = _total(hub, "missed_slots") - before_reload
        return figures | {"pause in a reload, ms": missed / peers / slots}


def _case(peers: int, rate: str, driver: str, seconds: int) -> Figures:
    one, many = _measure(driver, 1, rate, 1), _measure(driver, peers, rate, 2 * seconds)
    more = sum(many[figure] - one[figure] for figure in ("driver, MB", "monitor, MB"))
    return many | {"memory for each further peer, KB": 1000 * more / (peers - 1)}


CASES: dict[str, Callable[[str, int], Figures]] = {
    "hub-10": partial(_case, 10, "10Mbps"),
    "hub-100": partial(_case, 100, "1Mbps"),
    "hub-1000": partial(_case, 1000, "100kbps"),
}
