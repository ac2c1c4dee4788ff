"""Figure 7 of Avramopoulos et al.: the most packets a second without a loss, on a 1 Gbit/s link.

As in the paper, no packet is a probe. The paper does not give its mix of sizes, so this is the
usual 7:4:1 of small, middling and full packets. The source shares the CPUs, and may be the limit.
"""

from functools import partial
from pathlib import Path

from lab import plots
from lab.trial import Case, Figures
from lab.unpadded import zero_loss
from lab.unpadded.trial import ESP, HOST_B, IP, MTU, Tunnel, UnpaddedTrial

LINK, ETHERNET_HEADER = 1e9, 14
SIZES = (64, 256, 576, MTU)
LOADS = {"the mix": {64: 7, 576: 4, MTU: 1}, **{f"{size} bytes": {size: 1} for size in SIZES}}
UNIT = "thousands a second"


def case(tunnel: Tunnel) -> Case[UnpaddedTrial]:
    def run(trial: UnpaddedTrial) -> Figures:
        trial.link(LINK, queue=1000)
        trial.hosts[0].ip("link set dev gateway_a gso_max_segs 1")  # single packets, as on a wire
        figures, seconds = {}, trial.seconds(7) / 10
        with trial.running(tunnel):
            source = zero_loss.Source(*trial.hosts, HOST_B, trial.network.cleanup)
            for name, mix in LOADS.items():
                ceiling = LINK / 8 / (zero_loss.mean_size(mix) + ETHERNET_HEADER)
                offer = partial(source.offer, mix, seconds=seconds)
                figures[f"{name}, {UNIT}"] = zero_loss.search(offer, ceiling) / 1000
        return figures

    return Case(run, trial=UnpaddedTrial)


CASES = {"IP": case(IP), "ESP": case(ESP), "ESP and hashing": case(Tunnel(paths=100))}


def plot(stem: Path, results: plots.Results) -> None:
    figures = {name: result["figures"] for name, result in results.items()}
    names = {size: f"{size} bytes, {UNIT}" for size in SIZES}
    plots.curves(
        Path(f"{stem}-sizes.png"),
        "Avramopoulos et al., Figure 7a",
        "packet, bytes",
        {UNIT: {tunnel: plots.medians(own, names) for tunnel, own in figures.items()}},
        "the gap to IP has almost closed at 1400 bytes. Its text gives no values.",
    )
    mix = f"the mix, {UNIT}"
    plots.beside_paper(
        Path(f"{stem}-mix.png"),
        "Avramopoulos et al., Figure 7b, whose values the text does not give",
        {mix: {tunnel: own[mix] for tunnel, own in figures.items() if mix in own}},
    )
