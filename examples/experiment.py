"""An experiment: what does each controller make of a long, thin link?"""

from lab.api import Case, Figures, Trial


def case(controller: str) -> Case[Trial]:
    def run(trial: Trial) -> Figures:
        trial.set_all(CONGESTION=controller)
        trial.bottleneck(rate=4e6, delay=0.05)
        trial.start("b")  # gateways A and B
        trial.watch(trial.seconds(3))
        path = trial.watch(trial.seconds(5))["b"]
        return {"delivered, Mbit/s": path.delivered, "loss, %": path.loss}

    return Case(run)


CASES = {controller: case(controller) for controller in ("delay", "loss")}
