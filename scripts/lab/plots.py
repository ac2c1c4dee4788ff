"""The pictures that the demo and the experiments draw."""

import math
import statistics
import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lab.trial import Traces

Summary = dict[str, Any]  # of one figure: its "median", "least", "most", "runs" and "paper"
Results = dict[str, dict[str, Any]]  # of each case: its "figures" and its "last_run"


def lan_beside_wan(
    path: Path,
    times: list[float],
    rates: dict[str, list[float]],
    sizes: dict[str, list[tuple[float, int]]],
) -> None:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey="row")
    titles = {"LAN": "LAN: what the sites do", "WAN": "WAN: what an observer sees"}
    for column, (side, title) in enumerate(titles.items()):
        top, bottom, colour = axes[0][column], axes[1][column], f"C{column}"
        top.bar(times, rates[side], width=times[1] - times[0], align="edge", color=colour)
        top.set_title(title)
        bottom.scatter([t for t, _ in sizes[side]], [s for _, s in sizes[side]], s=4, color=colour)
        bottom.set_xlabel("seconds")
    axes[0][0].set_ylabel("Mbit/s")
    axes[1][0].set_ylabel("packet size, bytes")
    axes[1][0].set_ylim(bottom=0)
    figure.savefig(path, dpi=110)


def bars(path: Path, label: str, ours: dict[str, list[float]], papers: dict[str, float]) -> None:
    """For each case, our median and range, and the paper's figure if it has one."""
    figure = Figure(figsize=(max(6, 1.3 * len(ours)), 4.5), layout="constrained")
    axes = figure.subplots()
    places = range(len(ours))
    medians = [statistics.median(runs) for runs in ours.values()]
    spread = [
        [abs(extreme(runs) - median) for runs, median in zip(ours.values(), medians, strict=True)]
        for extreme in (min, max)
    ]
    shift = 0.2 if papers else 0
    drawn = axes.bar(
        [x - shift for x in places], medians, 0.4, yerr=spread, capsize=3, label="Surelink"
    )
    axes.bar_label(drawn, fmt="%.3g")
    if papers:
        known = {x: papers[case] for x, case in enumerate(ours) if case in papers}
        drawn = axes.bar([x + shift for x in known], list(known.values()), 0.4, label="the paper")
        axes.bar_label(drawn, fmt="%.3g")
        axes.legend()
    axes.set_xticks(places, [case.replace(", ", "\n") for case in ours])
    axes.set_ylabel(label)
    figure.savefig(path, dpi=110)


def side_by_side(path: Path, panels: dict[str, dict[str, list[float]]]) -> None:
    """A panel for each quantity, with the median and range of each subject. Ours stand out."""
    subjects = list(dict.fromkeys(name for panel in panels.values() for name in panel))
    figure = Figure(figsize=(2 + 3.5 * len(panels), 1 + 0.3 * len(subjects)), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (quantity, panel) in zip(row, panels.items(), strict=True):
        for name, runs in panel.items():
            median, colour = statistics.median(runs), "C0" if "Surelink" in name else "C7"
            spread = [[median - min(runs)], [max(runs) - median]]
            drawn = axes.barh(subjects.index(name), median, xerr=spread, color=colour, capsize=2)
            axes.bar_label(drawn, [f"{float(f'{median:.3g}'):g}"], padding=3)
        axes.set_xlabel(quantity)
        axes.margins(x=0.15)
    row[0].set_yticks(range(len(subjects)), subjects)
    row[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def against(path: Path, label: str, panels: Traces, scale: str = "log") -> None:
    """A panel for each quantity, over one setting."""
    figure = Figure(figsize=(5 * len(panels), 4), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (quantity, lines) in zip(row, panels.items(), strict=True):
        for name, points in lines.items():
            axes.plot([x for x, _ in points], [y for _, y in points], "o-", label=name)
        axes.set(xscale=scale, xlabel=label, ylabel=quantity, ylim=(0, None))
        axes.legend()
    figure.savefig(path, dpi=110)


def over_time(path: Path, cases: dict[str, Traces]) -> None:
    """A row for each case, with a panel for each quantity."""
    columns = max(map(len, cases.values()))
    figure = Figure(figsize=(5 + 4 * columns, 0.6 + 1.7 * len(cases)), layout="constrained")
    rows = figure.subplots(len(cases), columns, squeeze=False)
    for row, (case, traces) in zip(rows, cases.items(), strict=True):
        for axes, (quantity, lines) in zip(row, traces.items(), strict=False):
            for name, points in lines.items():
                axes.plot([t for t, _ in points], [y for _, y in points], label=name, linewidth=1)
            axes.set_title(case, fontsize="medium")
            axes.set_ylabel(quantity)
            axes.set_ylim(bottom=0)
            axes.legend(loc="best", fontsize="small")
    for axes in rows[-1]:
        axes.set_xlabel("seconds")
    figure.savefig(path, dpi=110)


def beside_paper(path: Path, title: str, panels: dict[str, dict[str, Summary]]) -> None:
    """A panel for each quantity, with our median and range, and the paper's figure if any."""
    panels = {quantity: panel for quantity, panel in panels.items() if panel}
    if not panels:
        return
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(6.5 * columns, 0.5 + 3.5 * rows), layout="constrained")
    figure.suptitle(title)
    for number, (quantity, panel) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        ours = list(panel.values())
        papers = {x: f["paper"] for x, f in enumerate(ours) if f["paper"] is not None}
        shift = 0.2 if papers else 0
        spread = [[abs(f[end] - f["median"]) for f in ours] for end in ("least", "most")]
        places, heights = [x - shift for x in range(len(ours))], [f["median"] for f in ours]
        drawn = axes.bar(places, heights, 0.4, yerr=spread, capsize=3, label="measured here")
        axes.bar_label(drawn, [f"{float(f'{height:.3g}'):g}" for height in heights])
        if papers:
            places = [x + shift for x in papers]
            axes.bar_label(axes.bar(places, list(papers.values()), 0.4, label="the paper"))
            axes.legend()
        axes.set_xticks(range(len(ours)), [textwrap.fill(name, 12) for name in panel])
        axes.set_ylabel(quantity)
        axes.margins(y=0.15)
    figure.savefig(path, dpi=110)


def curves(path: Path, title: str, label: str, panels: Traces, paper: str) -> None:
    """A panel for each quantity, over one setting, above what the paper's text says of it."""
    if not panels:
        return
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(2 + 4.5 * columns, 1.2 + 3.3 * rows), layout="constrained")
    figure.suptitle(title)
    figure.supxlabel(textwrap.fill(f"The paper: {paper}", 70 * columns), fontsize="medium")
    for number, (quantity, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        for name, points in lines.items():
            axes.plot([x for x, _ in points], [y for _, y in points], "o-", label=name)
        axes.update_datalim([(0, 0)], updatex=False)
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.set(xlabel=label, ylabel=quantity)
        axes.legend()
    figure.savefig(path, dpi=110)


def medians(figures: dict[str, Summary], names: dict[Any, str]) -> list[tuple[float, float]]:
    """The points of a curve, from the name of the figure at each setting. Some may be missing."""
    return [(x, figures[name]["median"]) for x, name in names.items() if name in figures]
