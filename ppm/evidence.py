"""What the logs say about one path over the last seconds."""

import operator
import statistics
from collections import deque
from dataclasses import dataclass

from ppm import inference
from ppm.matching import Matcher, Outcome
from ppm.ringlog import SECOND, Ack, Kind, Probe
from ppm.settings import Settings

TICK = SECOND // 2  # decisions are made on multiples of this, on the router's clock
MAX_WAITING = 1 << 17  # entries of a log, between two ticks
MAX_OUTCOMES = 1 << 16  # in a window
LEAST_PROBES_A_SECOND, MOST_STRETCH = 10, 10
RATE_TICKS = 5  # the current rate is their median, which passes over a controller's dips
_RTT = operator.attrgetter("rtt")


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
        self._matcher = Matcher(round(settings.delay_threshold * SECOND))
        self._probes: deque[Probe] = deque(maxlen=MAX_WAITING)
        self._acks: deque[Ack] = deque(maxlen=MAX_WAITING)
        self._last_probe: Probe | None = None
        self._rates: deque[Probe] = deque(maxlen=max(RATE_TICKS, self._window // TICK))
        self._answering = False
        self.outcomes: deque[Outcome] = deque(maxlen=MAX_OUTCOMES)
        self.estimate = Estimate()
        self.typical: Outcome | None = None  # the one with the median round trip
        self.silences: deque[int] = deque(maxlen=2)  # when the latest began
        self.peer_verdict = 0

    def add(self, probes: list[Probe], acks: list[Ack]) -> None:
        self._probes.extend(probes)
        self._acks.extend(acks)

    def advance_to(self, tick: int) -> None:
        while self._acks and self._acks[0].time < tick:
            ack = self._acks.popleft()
            self._take_probes(ack.time, ack)
            self._take_ack(ack)
        self._take_probes(tick)
        self._forget(tick)
        if self._last_probe and self._answering:
            self._rates.append(self._last_probe)
        self.estimate = self._estimate()

    def _forget(self, tick: int) -> None:
        """On a path with few packets the window stretches, or it would show nothing."""
        least = LEAST_PROBES_A_SECOND * self._window / SECOND
        probes = self._total("probes")
        while self.outcomes and (age := tick - self.outcomes[0].time) > self._window:
            probes -= self.outcomes[0].probes
            if probes < least and age <= MOST_STRETCH * self._window:
                break
            self.outcomes.popleft()

    def _take_probes(self, time: int, ack: Ack | None = None) -> None:
        waiting, handle = self._probes, self._matcher.handle_probe
        while waiting:
            probe = waiting[0]
            # Where a lead is longer than the way there and back, an ack precedes its probe's time.
            if probe.time >= time and not (
                ack and probe.spi == ack.spi and probe.sequence <= ack.sequence
            ):
                return
            self._last_probe = waiting.popleft()
            handle(probe)

    def _take_ack(self, ack: Ack) -> None:
        self.peer_verdict = ack.verdict
        if ack.kind == Kind.SILENCE:
            self._answering = False
            self._rates.clear()
            self.silences.append(ack.time)
        if outcome := self._matcher.handle_ack(ack):
            self._answering |= outcome.rtt is not None
            self.outcomes.append(outcome)

    def _total(self, count: str) -> int:
        return int(sum(map(operator.attrgetter(count), self.outcomes)))

    def _estimate(self) -> Estimate:
        probes = self._total("probes")
        lost = min(max(self._total("lost"), 0), probes)
        timed = [outcome for outcome in self.outcomes if outcome.rtt is not None]
        rtts: list[int] = list(map(_RTT, timed))
        changes = sum(map(abs, map(operator.sub, rtts, rtts[1:])))
        self.typical = sorted(timed, key=_RTT)[len(timed) // 2] if timed else None
        rates = [probe.rate_kbps * 1000 for probe in self._rates]
        whole = len(rates) == self._rates.maxlen and all(p.goal_kbps for p in self._rates)
        low, high = inference.interval(lost, probes)
        return Estimate(
            probes=probes,
            lost=lost,
            late=min(self._total("late"), probes - lost),
            void=self._total("void"),
            loss=lost / probes if probes else 0,
            loss_low=low,
            loss_high=high,
            rtt=statistics.median(rtts) / SECOND if rtts else None,
            jitter=changes / (len(rtts) - 1) / SECOND if rtts[1:] else None,
            rate=statistics.median_high(rates[-RATE_TICKS:]) if rates else 0,
            goal_share=(
                sum(p.rate_kbps / p.goal_kbps for p in self._rates) / len(rates) if whole else None
            ),
            answering=self._answering,
        )
