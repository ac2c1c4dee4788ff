"""Table 1 of Sadeghi et al.: goodput, transactions and overhead, from plain IP to full padding.

Their gateways could seal 201 Mbit/s, so the link here has 200. Their TFC column is an encapsulation
with every defence off, for which our unpadded tunnel stands in. Our cells grow in steps of 4.
"""

from pathlib import Path

from lab import plots
from lab.demand import workloads
from lab.demand.trial import DemandTrial, received
from lab.trial import BaseTrial, Case, Figures
from lab.unpadded.trial import ESP, IP, PROBING, Tunnel, UnpaddedTrial

GOODPUT, TRANSACTIONS, OVERHEAD = "goodput, Mbit/s", "transactions a second", "overhead, %"
RELATIVE = {  # the table's last row
    "IP": 283,
    "ESP": 100,
    "unpadded": 87,
    "1420-byte cells": 28,
    "800-byte cells": 37,
    "on demand": 84,
}


def measure(trial: BaseTrial, seconds: int = 6) -> Figures:
    """The overhead is that of the data's direction, while it flows."""
    network = trial.network
    hosts = network["host_a"], network["host_b"]
    network["gateway_b"].ip("link set dev host_b gso_max_segs 1")  # so that every header counts

    def counts() -> tuple[int, int]:
        return received(hosts[1], "gateway_b"), received(network["gateway_b"], "router")

    times = workloads.request_and_response(*hosts, trial.seconds(3))
    before = counts()
    (rate,) = workloads.bulk(*hosts, trial.seconds(seconds), rounds=1, rest=False)
    lan, wan = (new - old for new, old in zip(counts(), before, strict=True))
    return {
        GOODPUT: rate / 1e6,
        TRANSACTIONS: len(times) / sum(times),
        OVERHEAD: 100 * (1 - lan / wan),
    }


def unpadded(tunnel: Tunnel, paper: Figures) -> Case[UnpaddedTrial]:
    def run(trial: UnpaddedTrial) -> Figures:
        trial.link(200e6)
        with trial.running(tunnel):
            return measure(trial)

    return Case(run, paper, UnpaddedTrial)


def padded(size: int, paper: Figures) -> Case[DemandTrial]:
    def run(trial: DemandTrial) -> Figures:
        # Like the paper's, the rate is fixed just below what the link carries.
        trial.start(PacketSize=size, Rate="195Mbps", Congestion="off")
        trial.settle()
        return measure(trial)

    return Case(run, paper, DemandTrial)


def on_demand(trial: DemandTrial) -> Figures:
    trial.start_like_the_paper(token_interval=10)
    trial.settle()
    return measure(trial, seconds=15)


CASES = {
    "IP": unpadded(IP, {GOODPUT: 570, TRANSACTIONS: 1756, OVERHEAD: 0}),
    "ESP": unpadded(ESP, {GOODPUT: 201, TRANSACTIONS: 1462, OVERHEAD: 10}),
    "unpadded": unpadded(PROBING, {GOODPUT: 175, TRANSACTIONS: 1364, OVERHEAD: 13}),
    "1420-byte cells": padded(1420, {TRANSACTIONS: 611, OVERHEAD: 73}),
    "800-byte cells": padded(800, {GOODPUT: 75, TRANSACTIONS: 740, OVERHEAD: 61}),
    "on demand": Case(on_demand, {GOODPUT: 169, TRANSACTIONS: 532, OVERHEAD: 24}, DemandTrial),
}


def plot(stem: Path, results: plots.Results) -> None:
    panels = {
        quantity: {name: result["figures"][quantity] for name, result in results.items()}
        for quantity in (GOODPUT, TRANSACTIONS, OVERHEAD)
    }
    if esp := panels[GOODPUT].get("ESP"):
        panels["goodput, % of ESP's"] = {
            name: {key: 100 * figure[key] / esp["median"] for key in ("median", "least", "most")}
            | {"paper": RELATIVE[name]}
            for name, figure in panels[GOODPUT].items()
        }
    plots.beside_paper(Path(f"{stem}-table.png"), "Sadeghi et al., Table 1", panels)
