"""How a gateway fares on a host that changes under it, and what watching the host costs."""

import random
import signal
import statistics
import time
from functools import partial
from itertools import pairwise

from lab.bench import meters
from lab.bench.loads import STOLEN
from lab.capture import Capture
from lab.churn import Churn
from lab.gateway import site_pair, start_all
from lab.network import Network
from lab.topologies import two_sites
from lab.trial import BaseTrial, Case, Figures, Traces

ROUNDS, PREFIXES, REST, PATIENCE = 40, 40_000, 120, 60


class HostTrial(BaseTrial):
    def __init__(self, network: Network, driver: str, time_scale: float) -> None:
        super().__init__(network, time_scale)
        self.driver, self.gateways = driver, ()

    def traces(self) -> Traces:
        return {}


def changing(full: bool) -> Case[HostTrial]:
    def run(trial: HostTrial) -> Figures:
        seed = random.randrange(10**6)
        with Churn(trial.network, trial.driver, full, seed) as churn:
            times = [churn.round() for _ in range(trial.seconds(ROUNDS))]
        return {
            "back after, at most, s": max(times),
            "back after, median, s": statistics.median(times),
            "packets in the clear": churn.clear_packets,
            "changes": len(churn.history),
            "seed": seed,
        }

    return Case(run, trial=HostTrial)


def many_prefixes(trial: HostTrial) -> Figures:
    """No two are neighbours, so that none merge. A has the default, strict timing."""
    two_sites.build(trial.network)
    a, b = site_pair(trial.network, trial.driver)
    b.interface["Timing"] = "relaxed"
    spread = (f"{16 + (n >> 15)}.{n >> 7 & 255}.{n % 128 * 2}.0/24" for n in range(PREFIXES))
    a.peers[0]["AllowedIPs"] += ", " + ", ".join(spread)
    start_all(a, b)
    assert a.process
    cpu_seconds = partial(meters.cpu_seconds, [a.process.pid])
    time.sleep(10)

    def missed() -> int:
        return int(a.read("SlotScheduler", "missed_slots")[0])

    def repairs(part: str) -> int:
        return a.log.count(f"its {part}; repaired")

    def at_rest(suffix: str) -> Figures:
        before = missed()
        with Capture(trial.network.port("router", "gateway_a"), snap=64) as wan:
            time.sleep(seconds)
        times = [frame.time for frame in wan.udp(outgoing=False)]
        return {
            f"slots missed{suffix}": missed() - before,
            f"longest gap{suffix}, ms": 1000 * max(y - x for x, y in pairwise(times)),
        }

    stolen, used, seconds = meters.stolen_seconds(), cpu_seconds(), trial.seconds(REST)
    found = at_rest(" at rest")
    found["at rest, % of a core"] = 100 * (cpu_seconds() - used) / seconds
    found[STOLEN] = 100 * (meters.stolen_seconds() - stolen) / seconds
    a.process.send_signal(signal.SIGSTOP)
    try:
        found |= at_rest(" with the loop stopped")
    finally:
        a.process.send_signal(signal.SIGCONT)
    time.sleep(3)
    before = missed()
    for part, change in (("rules", "ip rule flush protocol 83"), ("firewall", "nft flush ruleset")):
        a.node.run(*change.split())
        began = time.monotonic()
        while not repairs(part) and time.monotonic() < began + PATIENCE:
            time.sleep(0.05)
        found[f"{part} repaired after, s"] = time.monotonic() - began
        time.sleep(3)
    return found | {"slots missed in repairs": missed() - before}


CASES = {
    "random changes, split tunnel": changing(full=False),
    "random changes, full tunnel": changing(full=True),
    "40,000 prefixes": Case(many_prefixes, trial=HostTrial),
}
