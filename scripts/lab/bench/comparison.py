"""Surelink and the other VPNs in turn, in one network."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab import plots
from lab.bench import loads, tunnels
from lab.bench.options import Options
from lab.bench.results import Figures, Results
from lab.bench.tunnels import CELL, Surelink, Tunnel
from lab.gateway import site_pair
from lab.network import Network
from lab.topologies import two_sites

INNER = (CELL - 98) / CELL  # what IP, UDP, ESP, the shim and AGGFRAG leave of a cell
TCP_DATA = INNER * 1448 / 1500
SLOW_RETURN = 0.02
STEP, SEARCH_SECONDS = 1.12, 2
NOISY = 10  # % of CPU time lost to a hypervisor, at which a step of the search is tried again


@dataclass(frozen=True)
class Load:
    """Its level is the padded rate, or for small packets how many are offered a second."""

    title: str
    unit: str
    levels: tuple[float, float]  # between which the best is sought
    full: float  # the figure for each unit of level, if nothing is lost
    back: float  # the return rate, as a share of the forward one
    both_ways: bool = False

    @property
    def figure(self) -> str:
        return f"{self.title}, {self.unit}"


ONE_WAY = Load("TCP one way", "Gbit/s", (3e8, 12e9), TCP_DATA / 1e9, SLOW_RETURN)
EQUAL = Load("TCP one way at equal rates", "Gbit/s", (3e8, 12e9), TCP_DATA / 1e9, 1)
BOTH_WAYS = Load("TCP both ways", "Gbit/s", (2e8, 8e9), 2 * TCP_DATA / 1e9, 1, both_ways=True)
SMALL = Load("64-byte packets", "thousands a second", (2e4, 4e6), 1e-3, SLOW_RETURN)
LOADS = {"one-way": ONE_WAY, "equal": EQUAL, "both-ways": BOTH_WAYS, "small": SMALL}


def _measure(tunnel: Tunnel, load: Load, level: float, seconds: int, idle: bool = False) -> Figures:
    if isinstance(tunnel, Surelink):
        rate = 1.25 * level * 64 * 8 / INNER if load is SMALL else level
        tunnel.rates = (round(rate), round(rate * load.back))
    with tunnel.running():
        if load is SMALL:
            return loads.small(tunnel, load.title, seconds, level)
        quiet = loads.idle(tunnel) if idle else {}
        return loads.tcp(tunnel, load.title, seconds, load.both_ways) | quiet


def best_level(load: Load, measure: Callable[[float], float]) -> float:
    """Too much is worse than enough: cover, and packets that will be dropped, take CPU time.

    Doubles the level until a tenth goes missing, and then climbs from the last good one in small
    steps until that has happened twice in a row. Goodput beyond that point is a matter of luck, so
    a padded rate is the highest good one.
    """
    low, high = load.levels
    tried: dict[float, float] = {}

    def holds(level: float) -> bool:
        if level not in tried:
            tried[level] = measure(level)
        return tried[level] >= 0.9 * level * load.full

    level, failures = low, 0
    while 2 * level <= high and holds(2 * level):
        level *= 2
    while failures < 2 and level < high:
        level = float(f"{level * STEP:.3g}")
        failures = 0 if holds(level) else failures + 1
    good = [level for level in tried if load is SMALL or holds(level)]
    return max(good, key=lambda level: tried[level], default=low)


def _level(tunnel: Tunnel, load: Load, options: Options) -> float:
    if load is not SMALL and (options.rate or not isinstance(tunnel, Surelink)):
        return options.rate or 0

    def measure(level: float) -> float:
        figures = _measure(tunnel, load, level, SEARCH_SECONDS)
        if figures[f"{load.title}: {loads.STOLEN}"] >= NOISY:
            figures = _measure(tunnel, load, level, SEARCH_SECONDS)
        value = figures[load.figure]
        print(f"  trying {tunnel.name} at {level:g}: {load.figure}: {value:.4g}", file=sys.stderr)
        return value

    return best_level(load, measure)


def plot(path: Path, results: Results) -> None:
    """Of the loads that every tunnel gets."""
    panels = {load.figure: results.of(load.figure) for load in (ONE_WAY, BOTH_WAYS, SMALL)}
    if measured := {figure: runs for figure, runs in panels.items() if runs}:
        plots.side_by_side(path, measured)


def run(options: Options) -> Results:
    results = Results()
    with Network(direct=True) as network:
        two_sites.build(network, wan_offload=True)
        pair = site_pair(network)
        ours = [
            Surelink(network, pair, driver, timing)
            for timing in ("relaxed", "strict")
            for driver in options.drivers
        ]
        others = tunnels.rivals(network)
        turns = [
            (tunnel, load)
            for name, load in LOADS.items()
            for tunnel in (*ours, *others)
            if name in (options.loads or LOADS)
            and any(word.lower() in tunnel.name.lower() for word in options.tunnels or [""])
            and (load is not EQUAL or tunnel in ours)
        ]
        levels: dict[tuple[str, Load], float] = {}  # both drivers get the first one's
        for number in range(1, options.runs + 1):
            for tunnel, load in turns:
                kind = tunnel.name.partition(",")[0], load
                if kind not in levels:
                    levels[kind] = _level(tunnel, load, options)
                figures = _measure(tunnel, load, levels[kind], options.seconds, load is ONE_WAY)
                results.add(tunnel.name, figures)
                shown = f"{load.figure}: {figures[load.figure]:.4g}"
                print(f"  run {number}: {tunnel.name}: {shown}", file=sys.stderr)
    for load in LOADS.values():
        for other in others:
            for tunnel in ours:
                theirs = ONE_WAY if load is EQUAL else load
                results.add_ratio(load.figure, tunnel.name, other.name, theirs.figure)
    return results
