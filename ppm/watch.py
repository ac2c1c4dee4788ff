"""One path, as the monitor reaches it: a StealthSampler, and the SlotScheduler before it."""

import logging
import random
from typing import Any

from ppm import policy, ringlog
from ppm.evidence import TICK, Evidence
from ppm.handlers import HandlerError, Handlers
from ppm.matching import Outcome
from ppm.ringlog import SECOND, Reader
from ppm.settings import LONGEST_GAP, Settings
from ppm.verdicts import Judge, Verdict

# What shows on the WAN, here or at the peer, takes effect this long after the tick that decided it.
# So it does not matter when a busy machine gets round to writing it.
VERDICT_DELAY, RATE_DELAY = TICK, SECOND
RATE_SPACING = 3 * SECOND  # so that one request is in force before the next is made

log = logging.getLogger("ppm")


class Restarted(Exception):
    """The sampler is not the one that was being watched."""


class Watch:
    def __init__(
        self, handlers: Handlers, name: str, settings: Settings, coin: random.Random
    ) -> None:
        self.name = name
        self.now = 0  # on the router's clock, at the last read
        self.evidence = Evidence(settings)
        self._handlers = handlers
        # An earlier monitor's verdict stands, so that a restart lets no bad path in.
        self._judge = Judge(settings, Verdict[self._read("verdict").upper()], coin)
        self._probes = Reader(ringlog.PROBE, ringlog.Probe)
        self._acks = Reader(ringlog.ACK, ringlog.Ack)
        self._missed = 0
        self._blind = self._refused = False
        self._last_request: int | None = None
        self.refresh()

    def _read(self, handler: str) -> str:
        return self._handlers.read(f"{self.name}.{handler}")

    def _read_rate(self, handler: str) -> int:
        return int(self._handlers.read(f"{self._scheduler}.{handler}").removesuffix("bps"))

    def refresh(self) -> None:
        """Reads what a hot swap may change."""
        self._log_size = int(self._read("log_size"))
        self._scheduler = self._read("scheduler")
        self._configured_rate = self._read_rate("configured_rate") if self._scheduler else 0
        esp = self._read("esp")
        self.relayed = bool(esp) and self._handlers.read(f"{esp}.relayed") == "true"
        size = int(self._handlers.read(f"{esp}.packet_size")) if esp else 0
        self._lowest_rate = max(size * 8 // LONGEST_GAP, 1000)

    def read_logs(self) -> float:
        """Returns the part of the fuller ring that was new."""
        # In this order, so that every ack's probe is there.
        acks = self._acks.feed(self._handlers.read_bytes(f"{self.name}.acks"))
        probes = self._probes.feed(self._handlers.read_bytes(f"{self.name}.probes"))
        if acks.restarted or probes.restarted:
            raise Restarted(self.name)
        if (missed := acks.missed + probes.missed) and not self._missed:
            log.warning(
                "%s: missed %d log entries, which are no loss; raise LOG_SIZE", self.name, missed
            )
        self._missed += missed
        self.now = acks.now
        self.evidence.add(probes.entries, acks.entries)
        return max(len(acks.entries), len(probes.entries)) / self._log_size

    def judge(self, tick: int, reference: Outcome | None) -> None:
        before, estimate = self._judge.verdict, self.evidence.estimate
        blind = estimate.void > estimate.probes
        if blind and not self._blind:
            log.warning("%s: the peer's socket overflows, which voids most probes", self.name)
        self._blind = blind
        if not self._judge.judge(tick, self.evidence, reference):
            return
        verdict = self._judge.verdict.word
        self._handlers.write(f"{self.name}.verdict", f"{verdict} {_seconds(tick + VERDICT_DELAY)}")
        log.info(
            "%s: %s, was %s: %s. %s; the peer finds the way back %s",
            *(self.name, verdict, before.word, self._judge.reason),
            *(self.evidence.estimate, self._peer_verdict.word),
        )

    def request_rate(self, tick: int, rate: int) -> None:
        rate = min(max(rate, self._lowest_rate), self._configured_rate)
        recently = self._last_request is not None and tick - self._last_request < RATE_SPACING
        if recently or rate == (before := self._read_rate("rate")):
            return
        self._last_request = tick
        try:
            request = f"{rate}bps {_seconds(tick + RATE_DELAY)}"
            self._handlers.write(f"{self._scheduler}.rate", request)
        except HandlerError as error:  # as under a leak budget
            if not self._refused:
                log.error("%s keeps its rate: %s", self._scheduler, error)
            self._refused = True
            return
        verdict = self._judge.verdict.word
        log.info(
            "%s: rate %d bit/s, was %d: the path is %s", self._scheduler, rate, before, verdict
        )

    @property
    def _peer_verdict(self) -> Verdict:
        known = self.evidence.peer_verdict < len(Verdict)
        return Verdict(self.evidence.peer_verdict) if known else Verdict.UNKNOWN

    def as_path(self, weight: float, configured_weight: float) -> policy.Path:
        return policy.Path(
            name=self.name,
            verdict=self._judge.verdict,
            peer_verdict=self._peer_verdict,
            looks_good=self._judge.looks_good,
            estimate=self.evidence.estimate,
            weight=weight,
            configured_weight=configured_weight,
            configured_rate=self._configured_rate,
            relayed=self.relayed,
        )

    def report(self) -> dict[str, Any]:
        return {
            "verdict": self._judge.verdict.word,
            "peer_verdict": self._peer_verdict.word,
            "alarm": self._judge.alarm,
            **vars(self.evidence.estimate),
            "missed_entries": self._missed,
        }


def _seconds(time: int) -> str:
    return f"{time / SECOND:.3f}"
