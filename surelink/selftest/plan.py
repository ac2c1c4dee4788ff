"""The random messages that a signaller sends, one on each of its channels."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

Bits = dict[str, int]  # by channel
SMALLEST, FULL_SIZE = 29, 1500  # bytes of an IP packet with UDP


@dataclass(frozen=True)
class Plan:
    start: float  # Unix time
    bit_seconds: float
    length: int
    messages: dict[str, list[int]]
    flood_size: int = SMALLEST  # of a flood's IP packets

    @staticmethod
    def draw(channels: Iterable[str], length: int, bit_seconds: float, start: float) -> Plan:
        messages = {c: [secrets.randbits(1) for _ in range(length)] for c in channels}
        return Plan(start, bit_seconds, length, messages)

    @staticmethod
    def load(path: str) -> Plan:
        return Plan(**json.loads(Path(path).read_text()))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @property
    def end(self) -> float:
        return self.start + self.length * self.bit_seconds

    def bits_at(self, instant: float) -> Bits:
        index = int((instant - self.start) // self.bit_seconds)
        return {c: bits[index] for c, bits in self.messages.items() if 0 <= index < self.length}

    def windows(self) -> Iterator[tuple[float, Bits]]:
        """Waits for each bit's start, and gives that."""
        for index in range(self.length):
            start = self.start + index * self.bit_seconds
            sleep_until(start)
            yield start, {channel: bits[index] for channel, bits in self.messages.items()}

    def schedule(self, channel: str, delay: float = 0) -> str:
        """For `surelink audit --schedule`, where the bits take `delay` to reach the capture."""
        edges = [self.start + delay + i * self.bit_seconds for i in range(self.length + 1)]
        bits = enumerate(self.messages[channel])
        return "".join(f"{edges[i]:.6f} {edges[i + 1]:.6f} {bit}\n" for i, bit in bits)


def sleep_until(instant: float) -> None:
    time.sleep(max(0, instant - time.time()))
