"""A prediction's pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from surelink.errors import SurelinkError
from surelink.predict.arrivals import Arrivals
from surelink.predict.replay import Prediction

MAX_BARS = 2000


def draw(offered: Sequence[Arrivals], found: Mapping[float, Prediction], folder: Path) -> None:
    budgeted = {bps: prediction for bps, prediction in sorted(found.items()) if bps}
    figures = {
        "rate": _rates(offered, budgeted or found),
        "budget": _budgets(budgeted, found.get(0)),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=110)
    except OSError as error:
        raise SurelinkError(f"cannot write plots in {folder}: {error.strerror}") from None


def _rates(offered: Sequence[Arrivals], found: Mapping[float, Prediction]) -> Figure:
    figure = Figure(figsize=(12, 0.8 + 1.7 * len(found)), layout="constrained")
    rows = figure.subplots(len(found), 2, sharex=True, squeeze=False)
    for row, (bps, prediction) in zip(rows, found.items(), strict=True):
        for axes, way, arrivals, rates in zip(
            row, ("out", "in"), offered, prediction.rates, strict=True
        ):
            end = len(rates) * prediction.interval
            edges = np.linspace(0, end, min(max(round(end * 2), 1), MAX_BARS) + 1)
            demand = np.histogram(arrivals.time, edges, weights=arrivals.bytes)[0] * 8 / edges[1]
            axes.stairs(demand / 1e6, edges, fill=True, color="0.75", label="LAN")
            steps = np.flatnonzero(np.diff(rates, prepend=0))
            axes.stairs(rates[steps] / 1e6, [*(steps * prediction.interval), end], label="WAN")
            axes.set(ylabel="Mbit/s", title=f"{bps:g} bit/s, {way}")
    rows[0][0].legend(fontsize="small")
    for axes in rows[-1]:
        axes.set_xlabel("seconds")
    return figure


def _budgets(found: Mapping[float, Prediction], fixed: Prediction | None) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = (("overhead, %", "overhead", 100), ("mean delay, ms", "mean_delay", 1000))
    for axes, (label, name, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        values = [getattr(prediction, name) * scale for prediction in found.values()]
        axes.plot(list(found), values, "o-", label="on demand")
        if fixed:
            axes.axhline(getattr(fixed, name) * scale, linestyle=":", label="fixed rate")
        axes.set(xscale="log", xlabel="budget, bit/s", ylabel=label, ylim=(0, None))
        axes.legend()
    return figure
