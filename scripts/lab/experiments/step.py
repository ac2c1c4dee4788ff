"""The bottleneck drops from 100 to 5 Mbit/s, and comes back."""

from lab.trial import Case, Figures, Stretch, Trial


def recovery(stretch: Stretch) -> float:
    return stretch.readings[-1].time - stretch.readings[0].time


def run(trial: Trial) -> Figures:
    trial.a.variables["RATE_B"] = "100Mbps"
    trial.set_all(SLOT="1ms")
    trial.bottleneck(rate=100e6)
    trial.start("b")
    start = trial.watch(10, until=lambda reading: reading.rate >= 90e6)["b"]
    trial.watch(1)
    trial.bottleneck(rate=5e6)
    trial.watch(1)
    second, low = trial.watch(1)["b"], trial.watch(trial.seconds(2))["b"]
    trial.bottleneck(rate=100e6)
    back = trial.watch(20, until=lambda reading: reading.rate >= 90e6)["b"]
    return {
        "back at 90% after, s": recovery(back),
        "delivered then, Mbit/s": trial.watch(trial.seconds(2))["b"].delivered,
        "loss from 1 to 2 s, %": second.loss,
        "loss after 2 s, %": low.loss,
        "delivered at 5, Mbit/s": low.delivered,
        "first at 90% after, s": recovery(start),
    }


CASES = {"100 to 5 to 100 Mbit/s": Case(run)}
