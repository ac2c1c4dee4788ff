"""The audit of a self-test's capture, and of the same capture with a leak planted in it.

Finding nothing means something only if a small leak would have been found. So a second random
message is laid over the capture: during its ones, each packet is a little late.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surelink.audit import analysis, capture
from surelink.audit.classifier import Guess
from surelink.audit.features import Windows
from surelink.audit.packets import Integers, Packets
from surelink.audit.schedule import Schedule
from surelink.audit.significance import Significance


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
    start: float,
    bit_seconds: float,
    message: list[int],
    planted_us: int,
    random: np.random.Generator | None = None,
) -> Judgement:
    random = random or np.random.default_rng()
    edges = round(start * 1e9) + round(bit_seconds * 1e9) * np.arange(len(message) + 1)
    second = random.integers(2, size=len(message))
    flood, planted = (
        Windows(Schedule(edges[:-1], edges[1:], tuple(map(str, bits))))
        for bits in (message, second)
    )
    volume = 0
    for _, packets in capture.read(path):
        window = np.searchsorted(edges, packets.time, side="right") - 1
        inside = (window >= 0) & (window < len(message))
        volume += int(packets.size[inside].sum())
        marked = inside & (second[window.clip(0, len(message) - 1)] == 1)
        flood.add("out", packets)
        planted.add(
            "out", _delayed(packets, marked * random.integers(planted_us * 1000, size=len(packets)))
        )
    return Judgement(
        Heard(*analysis.judge(flood)),
        Heard(*analysis.judge(planted)),
        8 * volume / (len(message) * bit_seconds),
    )


def _delayed(packets: Packets, delays: Integers) -> Packets:
    return replace(packets, time=np.maximum.accumulate(packets.time + delays))
