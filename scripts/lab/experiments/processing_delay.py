"""Figure 3 of Avramopoulos et al.: what an unpadded gateway's work adds to a packet's delay.

It is CPU time in memory, for routing, sampling and ESP, beyond that of making the packet.
"""

from pathlib import Path

from lab import plots
from lab.bench import in_memory
from lab.network import Network
from lab.trial import BaseTrial, Case, Figures, Traces

SIZES = (64, 256, 512, 1024, 1400)
PACKETS = 100_000  # for each of the measurement's seconds
FEWEST, ALL = "0.01%", "100%"  # shares of probes
PARTS = ("ingress", "egress", "total")
LEAST, MOST = "least total, us", "greatest total, us"
PROBE_IN, PROBE_OUT, PROBE = (f"a probe adds, {part}, us" for part in PARTS)
PAPER = {LEAST: 14, MOST: 31, PROBE_IN: 2.5, PROBE_OUT: 8.2, PROBE: 10.7}


class MemoryTrial(BaseTrial):
    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        self.runner = in_memory.Runner(driver, network.folder)

    def traces(self) -> Traces:
        return {}


def graphs(size: int, count: int, share: str) -> list[str]:
    """The source alone, with the way out, and with both ways. The path opens its own packets."""
    data = in_memory.udp_packet(size).hex()
    source = f"InfiniteSource(DATA \\<{data}>, LIMIT {count}, BURST 32, STOP true, TIMESTAMP false)"
    path = f"""
        route :: SurelinkRoute(10.0.0.0/8);
        sampler :: StealthSampler({share});
        esp :: SurelinkESP(SELF_KEYED true);
        esp[1] -> [1]sampler[1] -> [1]route[0] -> Discard;
        {source} -> [0]route[1] -> sampler -> esp"""
    return [f"{source} -> Discard", f"{path} -> Discard; Idle -> [1]esp", f"{path} -> [1]esp"]


def delays(trial: MemoryTrial, size: int, *shares: str) -> list[dict[str, float]]:
    """For each share of probes, the microseconds of each part."""
    count = PACKETS * trial.seconds(5)
    times = trial.runner.times(*(g for share in shares for g in graphs(size, count, share)))
    each = [1e6 * time / count for time in times]
    return [
        dict(zip(PARTS, (out - bare, both - out, both - bare), strict=True))
        for bare, out, both in zip(each[::3], each[1::3], each[2::3], strict=True)
    ]


def run(trial: MemoryTrial) -> Figures:
    by_size = {size: delays(trial, size, FEWEST)[0] for size in SIZES}
    plain, probe = delays(trial, SIZES[0], FEWEST, ALL)
    totals = [parts["total"] for parts in by_size.values()]
    return {
        MOST: max(totals),
        LEAST: min(totals),
        **{f"a probe adds, {part}, us": probe[part] - plain[part] for part in PARTS},
        **{f"{size} bytes, {part}, us": by_size[size][part] for size in SIZES for part in PARTS},
    }


CASES = {"in memory": Case(run, PAPER, MemoryTrial)}


def plot(stem: Path, results: plots.Results) -> None:
    figures, title = results["in memory"]["figures"], "Avramopoulos et al., Figure 3"
    lines = {
        part: plots.medians(figures, {size: f"{size} bytes, {part}, us" for size in SIZES})
        for part in PARTS
    }
    said = "the total rises from 14 to 31 µs with the size, on a 2.8 GHz Pentium 4."
    plots.curves(Path(f"{stem}-sizes.png"), title, "packet, bytes", {"delay, µs": lines}, said)
    stated = {name.removesuffix(", us"): figures[name] for name in PAPER}
    plots.beside_paper(Path(f"{stem}-paper.png"), title, {"delay, µs": stated})
