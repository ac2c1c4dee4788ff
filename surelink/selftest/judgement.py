"""The audit of a self-test's capture, and of the same capture with a leak planted in it.

Finding nothing means something only if a small leak would have been found. So a second random
message is laid over the capture: during its ones, each packet is a little late.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surelink.audit import analysis, capture
from surelink.audit.classifier import Guess
from surelink.audit.features import Windows
from surelink.audit.packets import Integers, Packets
from surelink.audit.schedule import Schedule
from surelink.audit.significance import Significance
from surelink.selftest.plan import Plan

SINGLE_PEERS = 3


@dataclass(frozen=True)
class Heard:
    guess: Guess
    tests: Significance

    @property
    def leaks(self) -> bool:
        return self.guess.leaks or bool(self.tests.significant)


@dataclass(frozen=True)
class Judgement:
    flood: Heard
    planted: Heard
    bps: float  # of the captured packets, during the message


def judge(
    path: Path,
    plan: Plan,
    ports: Sequence[int],
    planted_us: int,
    random: np.random.Generator | None = None,
) -> Judgement:
    """`ports` are the peers'. The first few are judged singly as well, since a pause in one stream
    may not show among all. The leak is planted in the first."""
    random = random or np.random.default_rng()
    (message,) = plan.messages.values()
    edges = round(plan.start * 1e9) + round(plan.bit_seconds * 1e9) * np.arange(plan.length + 1)
    second = random.integers(2, size=plan.length)
    flood, planted = (
        Windows(Schedule(edges[:-1], edges[1:], tuple(map(str, bits))))
        for bits in (message, second)
    )
    volume = 0
    for _, packets in capture.read(path):
        volume += int(packets.size[(packets.time >= edges[0]) & (packets.time < edges[-1])].sum())
        if len(ports) > 1:
            flood.add("all peers", packets)
        for number, port in enumerate(ports[:SINGLE_PEERS], start=1):
            own = packets[packets.fields["destination_port"] == port]
            flood.add(f"stand-in {number}", own)
            if number == 1:
                window = np.searchsorted(edges[1:-1], own.time, side="right")
                delays = second[window] * random.integers(planted_us * 1000, size=len(own))
                planted.add("planted", _delayed(own, delays))
    return Judgement(
        Heard(*analysis.judge(flood)),
        Heard(*analysis.judge(planted)),
        8 * volume / (plan.end - plan.start),
    )


def _delayed(packets: Packets, delays: Integers) -> Packets:
    return replace(packets, time=np.maximum.accumulate(packets.time + delays))
