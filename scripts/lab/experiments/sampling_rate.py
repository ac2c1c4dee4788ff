"""Figure 5 of Avramopoulos et al.: a TCP flow each way at 100 Mbit/s, by the share of probes."""

from pathlib import Path

from lab import plots
from lab.traffic import Bulk
from lab.trial import Case, Figures
from lab.unpadded.trial import HOST_A, HOST_B, PROBING, UnpaddedTrial

SHARES = (1, 2, 5, 10, 15)  # in %
WAYS = ("A to B", "B to A")


def goodputs(trial: UnpaddedTrial, share: int) -> list[float]:
    for gateway in trial.gateways:
        with gateway.handlers() as handlers:
            handlers.write("path0/sampler.share", f"{share}%")
    (a, b), seconds = trial.hosts, trial.seconds(7)
    flows = Bulk(a, b, HOST_B, seconds, omit=1), Bulk(b, a, HOST_A, seconds, omit=1)
    return [flow.goodput() / 1e6 for flow in flows]


def run(trial: UnpaddedTrial) -> Figures:
    trial.link(100e6)
    with trial.running(PROBING):
        rates = {share: goodputs(trial, share) for share in SHARES}
    first, *others = SHARES
    figures = {
        f"both at {share}%, below {first}%, %": 100 * (1 - sum(rates[share]) / sum(rates[first]))
        for share in reversed(others)
    }
    for share, both in rates.items():
        figures |= {f"{w} at {share}%, Mbit/s": rate for w, rate in zip(WAYS, both, strict=True)}
    return figures


CASES = {"1 to 15%": Case(run, trial=UnpaddedTrial)}


def plot(stem: Path, results: plots.Results) -> None:
    figures = results["1 to 15%"]["figures"]
    lines = {w: plots.medians(figures, {s: f"{w} at {s}%, Mbit/s" for s in SHARES}) for w in WAYS}
    plots.curves(
        Path(f"{stem}-sweep.png"),
        "Avramopoulos et al., Figure 5",
        "probes, %",
        {"goodput, Mbit/s": lines},
        "a slow fall up to 10%. Its text gives no values.",
    )
