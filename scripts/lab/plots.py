"""The pictures that the demo and the experiments draw."""

from pathlib import Path

from matplotlib.figure import Figure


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
