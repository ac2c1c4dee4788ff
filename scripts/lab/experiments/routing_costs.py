"""What routes cost a gateway with `Table = off`, and what a hub's sessions cost BIRD."""

import socket
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from lab.bench import meters
from lab.bench.loads import STOLEN
from lab.bird import Bird
from lab.experiments.hosts import HostTrial
from lab.gateway import site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from lab.trial import Case, Figures

ROUTES, CHANGES, SESSIONS, SECONDS = 10_000, 5, 200, 5


def seconds_until(condition: Callable[[], object], what: str) -> float:
    began = time.monotonic()

    def soon() -> bool:  # more often than wait_for would ask
        for _ in range(100):
            if condition():
                return True
            time.sleep(0.001)
        return False

    wait_for(soon, what)
    return time.monotonic() - began


def many_routes(trial: HostTrial) -> Figures:
    """A has the default, strict timing, and guards all of the routes."""
    two_sites.build(trial.network)
    a, b = site_pair(trial.network, trial.driver)
    b.interface["Timing"] = "relaxed"
    a.interface |= {"Table": "off", "Protect": "10.0.0.0/8"}
    a.peers[0]["AllowedIPs"] += ", 10.0.0.0/8"
    start_all(a, b)
    prefixes = [f"10.{64 + n // 128}.{n % 128 * 2}.0/24" for n in range(ROUTES)]

    def is_open(address: str) -> bool:
        with a.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex((address, 9)) == 0

    def missed() -> int:
        return int(a.read("SlotScheduler", "missed_slots")[0])

    a.node.ip(*(f"route add {prefix} via 10.9.0.2" for prefix in prefixes))
    wait_for(lambda: is_open(prefixes[-1].replace("0/24", "1")), "the guards to follow")
    chosen, opened = [], []
    with a.handlers() as handlers:

        def change(number: int) -> None:
            count = str(ROUTES + number + 1)
            a.node.ip(f"route add 10.63.{number}.0/24 via 10.9.0.2")
            chosen.append(seconds_until(lambda: handlers.read("route.peer_routes") == count, "it"))
            opened.append(chosen[-1] + seconds_until(lambda: is_open(f"10.63.{number}.1"), "it"))

        for number in range(CHANGES):
            time.sleep(1)
            change(number)

    seconds, stolen, before = trial.seconds(SECONDS), meters.stolen_seconds(), missed()
    time.sleep(seconds)
    at_rest, end, changes = missed() - before, time.monotonic() + seconds, 0
    while time.monotonic() < end:
        metric = changes // ROUTES % 2
        a.node.ip(*(f"route replace {p} via 10.9.0.2 advmss {1300 + metric}" for p in prefixes))
        changes += ROUTES
    return {
        "a new route picks the peer after, ms": 1000 * statistics.median(chosen),
        "it passes the guards after, ms": 1000 * statistics.median(opened),
        "slots missed at rest": at_rest,
        "slots missed in a storm of changes": missed() - before - at_rest,
        "changes a second": changes / seconds,
        STOLEN: 100 * (meters.stolen_seconds() - stolen) / seconds / 2,
    }


def many_sessions(trial: HostTrial) -> Figures:
    """With no tunnel, and the timers of the two_hubs topology. One BIRD plays all spokes."""
    network = trial.network
    network.add("hub", "spokes")
    network.link("hub", "spokes", "192.0.2", "2001:db8")
    subnets = [f"10.9.{n}" for n in range(SESSIONS)]  # BIRD takes each neighbour only once
    for host, (name, device) in enumerate((("hub", "spokes"), ("spokes", "hub")), start=1):
        network[name].ip(*(f"address add {subnet}.{host}/24 dev {device}" for subnet in subnets))
    start = """router id {}; protocol device {{ }}
        protocol bfd {{ interface "*" {{ interval 100 ms; multiplier 4; }}; }}"""
    hub = Bird(network, "hub", start.format("10.9.0.1"))
    hub.config += """protocol bgp { local as 65000; neighbor range 10.9.0.0/16 external; bfd;
        ipv4 { import all; export none; }; }"""
    spokes = Bird(network, "spokes", start.format("10.9.0.2"))
    for subnet in subnets:
        spokes.config += f"""protocol bgp {{ local as 65001; neighbor {subnet}.1 as 65000;
            bfd; connect delay time 1; ipv4 {{ import none; export none; }}; }}"""
    hub.start()
    spokes.start()
    wait_for(lambda: hub.ask("show bfd sessions").count(" Up ") == SESSIONS, "the sessions")
    seconds, used = trial.seconds(SECONDS), meters.cpu_seconds([hub.process.pid])
    time.sleep(seconds)
    pages = int(Path(f"/proc/{hub.process.pid}/statm").read_text().split()[1])
    return {
        "BIRD, % of a core": 100 * (meters.cpu_seconds([hub.process.pid]) - used) / seconds,
        "BIRD, MB": pages * 4096 / 1e6,
    }


CASES = {
    "10,000 routes": Case(many_routes, trial=HostTrial),
    "200 sessions": Case(many_sessions, trial=HostTrial),
}
