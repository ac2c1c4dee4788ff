"""Figure 3.13 of MobiVPN: what a UDP stream of 1 Mbit/s loses to one to five resumptions.

The paper signals its VPN to resume, or OpenVPN to shake hands anew. Ours has no such signal, so it
really moves to another network, or else shakes hands in place. One stream of 60 s has all five
events, and each loss counts against the event before it. The round trip is 10 ms.
"""

import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

from lab import plots
from lab.abreast import Abreast
from lab.mobile import rivals
from lab.mobile.streams import numbered_stream
from lab.mobile.trial import MobileTrial
from lab.topologies.two_networks import SERVER
from lab.trial import Case, Figures

EVENTS = 5
RATE, PAYLOAD = 1e6, 1250  # so 100 datagrams a second
Event = Callable[[], object]


def moves(trial: MobileTrial) -> Event:
    trial.start()
    networks = cycle(("cell", "wifi"))

    def move() -> None:
        trial.leave()
        trial.join(next(networks))

    return move


def handshakes(trial: MobileTrial) -> Event:
    trial.start()

    def rekey() -> None:
        with trial.laptop.handlers() as handlers:
            (path,) = (name for name, kind in handlers.elements().items() if kind == "SurelinkESP")
            handlers.write(f"{path}.rekey", "")

    return rekey


def restarts(trial: MobileTrial) -> Event:
    return partial(rivals.openvpn(trial.network).send_signal, signal.SIGUSR1)


MOVES, REKEYS = "Surelink moves", "Surelink rekeys"
TUNNELS = {MOVES: moves, REKEYS: handshakes}
if "OpenVPN" in rivals.installed():
    TUNNELS["OpenVPN restarts"] = restarts


def losses(trial: MobileTrial, event: Event) -> list[int]:
    """The datagrams that were lost up to the end of each event's stretch."""
    time.sleep(2)  # for congestion control
    network, gap = trial.network, PAYLOAD * 8 / RATE
    stretch, lead = round(trial.seconds(12) / gap), round(0.2 / gap)
    events = {n * stretch + lead: event for n in range(EVENTS)}
    ends = network["laptop"], (network["server"], SERVER)
    lost = numbered_stream(*ends, EVENTS * stretch, gap, PAYLOAD, events)
    return [sum(number < n * stretch for number in lost) for n in range(1, EVENTS + 1)]


def run(abreast: Abreast) -> Figures:
    trials, jobs = {name: abreast.another(MobileTrial) for name in TUNNELS}, {}
    for name, trial in trials.items():
        trial.delay(0.01)
        trial.without_monitors()
        jobs[name] = partial(losses, trial, TUNNELS[name](trial))
    lost = abreast.together(jobs)
    figures: Figures = {
        f"{name}, lost to {n}": own[n - 1]
        for name, own in lost.items()
        for n in range(EVENTS, 0, -1)
    }
    for name, handler in ((MOVES, "moves"), (REKEYS, "handshakes")):  # to show that they happened
        figures[f"{name}, the hub's {handler}"] = int(
            trials[name].hub.read("SurelinkESP", handler)[0]
        )
    return figures


CASES = {"five resumptions": Case(run, trial=Abreast)}


def plot(stem: Path, results: plots.Results) -> None:
    figures, counts = results["five resumptions"]["figures"], range(1, EVENTS + 1)
    lines = {t: plots.medians(figures, {n: f"{t}, lost to {n}" for n in counts}) for t in TUNNELS}
    plots.curves(
        Path(f"{stem}-loss.png"),
        "MobiVPN, Figure 3.13",
        "resumptions",
        {"datagrams lost, of 100 a second": lines},
        "MobiVPN loses much less than OpenVPN. Its text gives no values.",
    )
