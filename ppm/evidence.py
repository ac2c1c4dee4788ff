"""What the logs say about one path over the last seconds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ppm import inference
from ppm.matching import MAX_WAITING as MAX_WAITING
from ppm.matching import Matcher, Outcome
from ppm.ringlog import SECOND, Row
from ppm.settings import Settings
from ppm.window import MAX_OUTCOMES as MAX_OUTCOMES
from ppm.window import Window

TICK = SECOND // 2  # decisions are made on multiples of this, on the router's clock
LEAST_PROBES_A_SECOND, MOST_STRETCH = 10, 10
RATE_TICKS = 5  # the current rate is their median, which passes over a controller's dips


@dataclass(frozen=True)
class Estimate:
    """Of the direction in which this end sends. Times are in seconds, and rates in bit/s."""

    probes: int = 0
    lost: int = 0
    late: int = 0  # they arrived, with a round trip above the delay threshold
    void: int = 0  # further probes, which the peer's own socket may have dropped
    loss: float = 0
    loss_low: float = 0  # these two bound it with 95% confidence
    loss_high: float = 1
    rtt: float | None = None  # the median
    jitter: float | None = None  # the mean difference between successive round trips
    rate: int = 0  # zero on an unpadded path
    goal_share: float | None = None  # the mean rate over the goal, once a whole window is known
    answering: bool = False  # a probe has been acked since the path last fell silent

    @property
    def bad_share(self) -> float:
        return (self.lost + self.late) / self.probes if self.probes else 0

    def __str__(self) -> str:
        parts = [
            f"{self.lost} of {self.probes} probes lost "
            f"({self.loss:.1%}; {self.loss_low:.1%} to {self.loss_high:.1%}), {self.late} late"
        ]
        if self.rtt is not None:
            parts.append(f"RTT {self.rtt * 1000:.1f} ms, jitter {(self.jitter or 0) * 1000:.1f} ms")
        if self.rate:
            parts.append(f"rate {self.rate / 1e6:.3g} Mbit/s")
        if self.goal_share is not None:
            parts.append(f"{self.goal_share:.0%} of the goal on average")
        return ", ".join(parts)


class Evidence:
    """Entries count from the first tick after their time. So the evidence at a tick is the same
    however early or late the logs were read."""

    def __init__(self, settings: Settings) -> None:
        self._window = round(settings.window * SECOND)
        self._least_probes = LEAST_PROBES_A_SECOND * self._window / SECOND
        self._ticks = max(RATE_TICKS, self._window // TICK)
        self._matcher = Matcher(round(settings.delay_threshold * SECOND))
        self._silence_count = 0
        self._rates: list[int] = []  # in kbit/s, at the latest ticks
        self._goal_shares: list[float] = []  # at those of a window; NaN without a goal
        self.outcomes = Window()
        self.estimate = Estimate()
        self.silences = self._matcher.silences  # when the latest began
        self.peer_verdict = 0

    @property
    def typical(self) -> Outcome | None:
        """The outcome with the median round trip."""
        timed = [outcome for outcome in self.outcomes if outcome.rtt is not None]
        timed.sort(key=lambda outcome: outcome.rtt or 0)
        return timed[len(timed) // 2] if timed else None

    def add(self, probes: Iterable[Row], acks: Iterable[Row]) -> None:
        self._matcher.add(probes, acks)

    def advance_to(self, tick: int) -> None:
        matcher, window = self._matcher, self.outcomes
        window.extend(matcher.match_until(tick))
        # On a path with few packets the window stretches, or it would show nothing.
        window.forget(tick - self._window, self._least_probes, tick - MOST_STRETCH * self._window)
        self.peer_verdict = matcher.peer_verdict
        if self._silence_count != matcher.silence_count:
            self._silence_count, self._rates, self._goal_shares = matcher.silence_count, [], []
        if matcher.answering and matcher.last_probe:
            _, _, _, _, rate, goal = matcher.last_probe
            self._rates.append(rate)
            self._goal_shares.append(rate / goal if goal else math.nan)
            del self._rates[:-RATE_TICKS], self._goal_shares[: -self._ticks]
        self.estimate = self._estimate()

    def _estimate(self) -> Estimate:
        window, rates, shares = self.outcomes, self._rates, self._goal_shares
        probes = window.probes
        lost = min(max(window.lost, 0), probes) if window.lost else 0
        low, high = inference.interval(lost, probes)
        rtts = sorted(window.rtts)
        timed = len(rtts)
        share = sum(shares) / self._ticks if len(shares) == self._ticks else math.nan
        fields = {
            "probes": probes,
            "lost": lost,
            "late": min(window.late, probes - lost),
            "void": window.void,
            "loss": lost / probes if probes else 0,
            "loss_low": low,
            "loss_high": high,
            "rtt": (rtts[timed // 2] + rtts[(timed - 1) // 2]) / 2 / SECOND if timed else None,
            "jitter": window.rtt_changes / (timed - 1) / SECOND if timed > 1 else None,
            "rate": sorted(rates)[len(rates) // 2] * 1000 if rates else 0,
            "goal_share": None if math.isnan(share) else share,
            "answering": self._matcher.answering,
        }
        estimate = object.__new__(Estimate)  # a frozen dataclass's constructor is slow
        object.__setattr__(estimate, "__dict__", fields)
        return estimate
