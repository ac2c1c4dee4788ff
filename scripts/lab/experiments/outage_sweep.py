"""Figures 4.13 to 4.16 of MobiVPN: TCP's goodput by the number and the length of outages.

The first outage comes after 5 s, and 8 s lie between them; frequent ones are 7 s in every 12. The
paper times a fixed amount for each number of outages. Here one transfer goes through them all, and
the goodput for a number is that from the start until the next outage is due. The paper does not
give its links' rates or round trips. All transfers run at once, on testbeds of their own.
"""

import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab import plots
from lab.abreast import Abreast
from lab.mobile import rivals
from lab.mobile.streams import Transfer
from lab.mobile.trial import MobileTrial
from lab.topologies.two_networks import SERVER
from lab.trial import Case, Figures, Traces

RATE, FIRST = 4e6, 5  # bit/s, and the seconds before the first outage
ROUND_TRIPS = {"distant": 0.05, "local": 0}
OURS: dict[str, dict[str, object]] = {
    "Persist": {"Persist": "1h"},
    "buffer": {"Persist": "1h", "PersistBuffer": "4MB"},
}
BASELINE = "OpenVPN" if "OpenVPN" in rivals.installed() else "Persist off"
TUNNELS = (*OURS, BASELINE)


@dataclass(frozen=True)
class Outages:
    testbed: str
    length: int  # seconds
    between: int = 8
    count: int = 3

    @property
    def title(self) -> str:
        return f"{self.testbed}, {self.length} s"

    def figure(self, count: int, tunnel: str) -> str:
        return f"{self.title} x {count}, {tunnel}, Mbit/s"


LONGEST = Outages("distant", 15)
# Those in a row follow each other on one testbed, and each row takes about as long.
ROWS = (
    (Outages("distant", 1), Outages("distant", 5)),
    (LONGEST,),
    (Outages("local", 1), Outages("local", 5)),
    (Outages("local", 15),),
    (Outages("distant", 7, between=5, count=6),),
)
SWEEP = [outages for row in ROWS for outages in row]


@dataclass(frozen=True)
class Outcome:
    goodputs: list[float]  # Mbit/s, with one outage, with two, and so on
    progress: list[tuple[float, float]]


def start(trial: MobileTrial, tunnel: str, testbed: str) -> None:
    if round_trip := ROUND_TRIPS[testbed]:
        trial.delay(round_trip)
    if tunnel == "OpenVPN":
        trial.network.shape("core", "hub", rate=1.01 * RATE, queue=50)
        rivals.openvpn(trial.network)
    else:
        trial.without_monitors()  # that and long slots let the machine carry all the gateways
        trial.start(Rate=f"{RATE:.0f}bps", Slot="5ms", **OURS.get(tunnel, {}))


def endure(trial: MobileTrial, outages: Outages, data: bytes) -> Outcome:
    first, length, between = map(trial.seconds, (FIRST, outages.length, outages.between))
    ends = [first + n * (length + between) for n in range(1, outages.count + 1)]
    sink = trial.network["server"], SERVER
    transfer = Transfer(trial.network["laptop"], sink, data, patience=ends[-1] + 0.2)
    for end in ends:
        down = transfer.started + end - between - length
        time.sleep(max(0, down - time.monotonic()))
        trial.leave()
        time.sleep(max(0, down + length - time.monotonic()))
        trial.join("wifi")
    transfer.finish()  # which is when its patience ends
    goodputs = [transfer.received_by(transfer.started + end) * 8e-6 / end for end in ends]
    return Outcome(goodputs, transfer.line())


def endure_all(trial: MobileTrial, row: tuple[Outages, ...], data: bytes) -> list[Outcome]:
    time.sleep(2)  # for congestion control
    return [endure(trial, outages, data) for outages in row]


def gain(tunnel: str) -> str:
    return f"{LONGEST.title} x {LONGEST.count}, {tunnel}, gain, %"


def run(abreast: Abreast) -> Figures:
    data = os.urandom(round(RATE / 8) * (abreast.seconds(45) + 15))  # more than can get through
    jobs = {}
    for row in ROWS:
        for tunnel in TUNNELS:
            start(trial := abreast.another(MobileTrial), tunnel, row[0].testbed)
            jobs[row, tunnel] = partial(endure_all, trial, row, data)
    outcomes = {
        (outages, tunnel): outcome
        for (row, tunnel), done in abreast.together(jobs).items()
        for outages, outcome in zip(row, done, strict=True)
    }
    abreast.lines = {"MB": {tunnel: outcomes[LONGEST, tunnel].progress for tunnel in TUNNELS}}
    last = {tunnel: outcomes[LONGEST, tunnel].goodputs[-1] for tunnel in TUNNELS}
    figures = {gain(tunnel): 100 * (last[tunnel] / last[BASELINE] - 1) for tunnel in OURS}
    for outages in SWEEP:
        for tunnel in TUNNELS:
            for count, goodput in enumerate(outcomes[outages, tunnel].goodputs, start=1):
                figures[outages.figure(count, tunnel)] = goodput
    return figures | abreast.load


PAPER = {gain("Persist"): 45.0, gain("buffer"): 54.0} if BASELINE == "OpenVPN" else {}
CASES = {f"beside {BASELINE}": Case(run, PAPER, Abreast)}


def plot(stem: Path, results: plots.Results) -> None:
    (figures,) = (result["figures"] for result in results.values())
    panels: Traces = {
        f"{outages.title}: Mbit/s": {
            tunnel: plots.medians(
                figures, {n: outages.figure(n, tunnel) for n in range(1, outages.count + 1)}
            )
            for tunnel in TUNNELS
        }
        for outages in SWEEP
    }
    said = "OpenVPN is a little ahead with outages of 1 s, and MobiVPN with all longer ones."
    title = "MobiVPN, Figures 4.13 to 4.15"
    plots.curves(Path(f"{stem}-goodput.png"), title, "outages", panels, said)
    plots.beside_paper(
        Path(f"{stem}-paper.png"),
        "MobiVPN, Figure 4.13: three outages of 15 s",
        {f"gain over {BASELINE}, %": {tunnel: figures[gain(tunnel)] for tunnel in OURS}},
    )
