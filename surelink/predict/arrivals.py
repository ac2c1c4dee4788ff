"""What a capture offers to each end of a tunnel, by the millisecond."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surelink.audit import capture
from surelink.audit.packets import Floats, Integers
from surelink.config.values import Network
from surelink.errors import SurelinkError

MAX_ROWS = 20_000_000  # milliseconds with packets, in both directions
LONGEST = 7 * 86400  # seconds


@dataclass(frozen=True)
class Arrivals:
    time: Floats  # seconds from the capture's first packet, rising
    bytes: Floats
    packets: Floats


def _gather(millisecond: Integers, sizes: Floats, packets: Floats) -> Floats:
    times, rows = np.unique(millisecond, return_inverse=True)
    return np.array([times, np.bincount(rows, sizes), np.bincount(rows, packets)], float)


def read(path: Path, inside: Sequence[Network]) -> tuple[Arrivals, Arrivals] | None:
    """What leaves those networks, and what enters them. None if nothing does."""
    parts: dict[bool, list[Floats]] = {True: [np.zeros((3, 0))], False: [np.zeros((3, 0))]}
    rows = 0
    for leaving, packets in capture.read_crossing(path, inside):
        if len(packets):
            part = _gather(packets.time // 10**6, packets.size.astype(float), np.ones(len(packets)))
            parts[leaving].append(part)
            rows += part.shape[1]
        if rows > MAX_ROWS:
            raise SurelinkError(
                f"{path} has over {MAX_ROWS} busy milliseconds; cut it with editcap"
            )
    if not rows:
        return None
    joined = [np.concatenate(parts[leaving], axis=1) for leaving in (True, False)]
    times = np.concatenate([table[0] for table in joined])
    if times.max() - times.min() > LONGEST * 1000:
        raise SurelinkError(f"{path} spans over a week; cut it with editcap")
    out, back = (
        _gather((table[0] - times.min()).astype(np.int64), table[1], table[2]) for table in joined
    )
    return Arrivals((out[0] + 0.5) / 1000, *out[1:]), Arrivals((back[0] + 0.5) / 1000, *back[1:])
