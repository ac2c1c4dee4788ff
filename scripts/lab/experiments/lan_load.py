"""Whatever the LANs do, the rate from A to B should stay where the WAN has put it."""

from collections.abc import Callable

from lab.topologies.seven_nodes import HOST_B
from lab.traffic import flood
from lab.trial import Case, Figures, Trial


def flood_a(trial: Trial, seconds: int) -> None:
    flood(trial.network["host_a"], HOST_B, seconds)


def flood_b(trial: Trial, seconds: int) -> None:
    flood(trial.network["host_b"], "10.1.0.2", seconds)


def block_tun(trial: Trial, seconds: int) -> None:
    trial.network["gateway_b"].ip("link set sl0 down")
    flood_a(trial, seconds)


def case(disturb: Callable[[Trial, int], None]) -> Case[Trial]:
    def run(trial: Trial) -> Figures:
        trial.bottleneck(one_way=True, rate=6e6)  # so that the controller, not the goal, decides
        trial.start("b")
        trial.watch(1.5)
        seconds = trial.seconds(4)  # a whole period of the controller's probing
        idle = trial.watch(seconds)["b"]
        disturb(trial, seconds)
        loaded = trial.watch(seconds)["b"]
        return {
            "change of the rate, %": 100 * (loaded.delivered / idle.delivered - 1),
            "idle, Mbit/s": idle.delivered,
            "WAN loss, %": loaded.loss,
        }

    return Case(run)


CASES = {
    "nothing": case(lambda *_: None),
    "flood at A": case(flood_a),
    "flood at B": case(flood_b),
    "B's device blocked": case(block_tun),
}
