"""One tunnel against a CUBIC flow, through a policer, and over random loss, on several paths."""

from collections.abc import Callable

from lab.traffic import Bulk
from lab.trial import Case, Figures, Trial

LINK = 10  # Mbit/s


def cubic(trial: Trial, rtt: float) -> Figures:
    trial.start("b")
    trial.watch(1)
    seconds, warm_up = trial.seconds(12 + round(rtt * 50)), 2 + round(rtt * 10)
    outside = trial.network["gateway_a"], trial.network["gateway_c"], "203.0.113.2"
    flow = Bulk(*outside, seconds, omit=warm_up)
    trial.watch(warm_up)
    tunnel = trial.watch(seconds)["b"]
    return {
        "share of the link, %": 100 * tunnel.delivered / LINK,
        "CUBIC's goodput, % of the link": 100 * flow.goodput() / 1e6 / LINK,
    }


def policer(trial: Trial, rtt: float) -> Figures:
    trial.bottleneck(one_way=True, rate=LINK / 2 * 1e6, queue=0)
    trial.start("b")
    trial.watch(1 + rtt * 10)
    tunnel = trial.watch(trial.seconds(6))["b"]
    return {"share of the link, %": 200 * tunnel.delivered / LINK, "WAN loss, %": tunnel.loss}


def random_loss(trial: Trial, rtt: float) -> Figures:
    trial.bottleneck(rate=2 * LINK * 1e6, loss=0.01)
    trial.start("b")
    trial.watch(1 + rtt * 10)
    tunnel = trial.watch(trial.seconds(6))["b"]
    return {"rate, % of the goal": 100 * tunnel.mean_rate / LINK, "WAN loss, %": tunnel.loss}


def case(measure: Callable[[Trial, float], Figures], rtt: float, back: str) -> Case[Trial]:
    def run(trial: Trial) -> Figures:
        trial.a.variables["RATE_B"], trial.b.variables["RATE"] = f"{LINK}Mbps", back
        trial.bottleneck(delay=rtt / 2)
        return measure(trial, rtt)

    return Case(run)


PATHS = [(ms, "", "8Mbps") for ms in (2, 40, 200)] + [(40, ", slow return", "500kbps")]
CASES = {
    f"{measure.__name__.replace('_', ' ')}, {ms} ms{note}": case(measure, ms / 1000, back)
    for measure in (cubic, policer, random_loss)
    for ms, note, back in PATHS
}
