"""Two controllers on a bottleneck of 6 Mbit/s that loses packets at random."""

from lab.api import HOST_B, Bulk, Figures, Trial, sweep


def run(trial: Trial, controller: str, loss: float) -> Figures:
    trial.set_all(CONGESTION=controller)
    trial.bottleneck(rate=6e6, delay=0.01, loss=loss / 100)
    trial.start("b")  # gateways A and B
    trial.watch(trial.seconds(3))
    tcp = Bulk(trial.network["host_a"], trial.network["host_b"], HOST_B, trial.seconds(5))
    path = trial.watch(trial.seconds(5))["b"]
    return {"goodput": tcp.goodput() / 1e6, "rate": path.mean_rate}


CASES = sweep(run, controller=["delay", "tolerant"], loss=[0, 2, 5, 10])
