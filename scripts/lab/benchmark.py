"""Measures a fixed-rate tunnel between two sites: goodput, wire rate, latency and idle cost."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lab.capture import Capture, rate_of
from lab.gateway import Gateway, site_pair, start_all
from lab.network import Network, become_privileged
from lab.node import Node, wait_for
from lab.topologies import two_sites
from lab.traffic import Bulk, Ping
from surelink import drivers

Figures = dict[str, float]

# A cell of 1400 bytes has 1334 for inner packets, and a packet of 1500 has 1448 for TCP's data.
CEILING = 1334 / 1400 * 1448 / 1500
HOST_B = "10.2.0.2"


@contextmanager
def tunnel(
    driver: str, timing: str, rate: str, back: str | None = None
) -> Iterator[tuple[Network, Gateway]]:
    with Network(direct=True) as network:
        two_sites.build(network, wan_offload=back is not None)
        a, b = site_pair(network, driver, interface={"Timing": timing}, peer={"Rate": rate})
        b.peers[0]["Rate"] = back or rate
        start_all(a, b)
        yield network, a


def saturated(driver: str, timing: str, mbps: int, seconds: int) -> Figures:
    with tunnel(driver, timing, f"{mbps}Mbps") as (network, _):
        bulk = Bulk(network["host_a"], network["host_b"], HOST_B, seconds, omit=2)
        time.sleep(2)
        with Capture(network.port("gateway_a", "router"), snap=64) as wan:
            pings = Ping(network["host_a"], HOST_B, (seconds - 1) * 20, 0.05).times()
        return {
            "goodput, % of ceiling": 100 * bulk.goodput() / (mbps * 1e6 * CEILING),
            "wire rate, % of configured": 100 * rate_of(wan.udp(outgoing=True)) / (mbps * 1e6),
            "ping median, ms": 1000 * statistics.median(pings),
            "ping 99th percentile, ms": 1000
            * statistics.quantiles(pings, n=100, method="inclusive")[98],
        }


def fast(driver: str, seconds: int, rate: str, back: str) -> Figures:
    with tunnel(driver, "relaxed", rate, back) as (network, _):
        bulk = Bulk(network["host_a"], network["host_b"], HOST_B, seconds, omit=1)
        return {"goodput, Gbit/s": bulk.goodput() / 1e9}


def idle(driver: str, seconds: int) -> Figures:
    with tunnel(driver, "strict", "1Mbps") as (_, gateway):
        assert gateway.process
        processes = gateway.process.pid, gateway.driver_pid

        def used() -> float:
            threads = (path for pid in processes for path in Path(f"/proc/{pid}/task").iterdir())
            return sum(int((path / "schedstat").read_text().split()[0]) for path in threads) / 1e9

        before, start = used(), time.monotonic()
        time.sleep(seconds)
        return {"CPU, % of a core": 100 * (used() - before) / (time.monotonic() - start)}


def answers(host: Node) -> bool:
    return host.run("ping", "-c", 1, "-W", 0.03, HOST_B, check=False).returncode == 0


def restart(driver: str, _: int) -> Figures:
    """The time from SIGKILL to the first ping that is answered through the restarted gateway."""
    figures = {}
    for role, index in (("caller", 0), ("listener", 1)):
        with Network(direct=True) as network:
            two_sites.build(network)
            gateways = site_pair(network, driver)
            gateways[1].peers[0]["Endpoint"] = None
            start_all(*reversed(gateways))
            victim = gateways[index]
            assert victim.process
            victim.process.kill()
            killed = time.monotonic()
            victim.process.wait()
            victim.start()
            wait_for(partial(answers, network["host_a"]), "a ping")
            figures[f"{role} back after, s"] = time.monotonic() - killed
    return figures


CASES: dict[str, Callable[[str, int], Figures]] = {
    "10-strict": lambda driver, seconds: saturated(driver, "strict", 10, seconds),
    "100-strict": lambda driver, seconds: saturated(driver, "strict", 100, seconds),
    "10-relaxed": lambda driver, seconds: saturated(driver, "relaxed", 10, seconds),
    "100-relaxed": lambda driver, seconds: saturated(driver, "relaxed", 100, seconds),
    "2500-relaxed": lambda driver, seconds: fast(driver, seconds, "2500Mbps", "50Mbps"),
    "1300-both": lambda driver, seconds: fast(driver, seconds, "1300Mbps", "1300Mbps"),
    "restart": restart,
    "1-idle": idle,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="may repeat; default: all")
    parser.add_argument("--driver", choices=drivers.NAMES, default=drivers.find().name)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="of each run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run here")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.seconds < 2:
        parser.error("it takes at least one run of two seconds")
    if missing := become_privileged():
        print(f"scripts/bench: {missing}", file=sys.stderr)
        return 1

    print(f"{arguments.driver} driver; median (least to most) of {arguments.runs} runs")
    results = {}
    for case in arguments.case or CASES:
        runs = [CASES[case](arguments.driver, arguments.seconds) for _ in range(arguments.runs)]
        results[case] = runs
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            spread = f"({min(values):.2f} to {max(values):.2f})"
            print(f"{case:<13}{figure:<28}{statistics.median(values):7.2f} {spread}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(main())
