"""A perfect line of a fixed speed, simulated on a capture of one direction.

A veth takes packets as fast as the kernel makes them. A real line sends one at a time, and so
erases any gap that is shorter than a packet.
"""

from dataclasses import replace

import numpy as np

from surelink.audit.packets import Packets


class Line:
    def __init__(self, rate: float) -> None:
        self._rate = rate  # bit/s
        self._free_at = 0

    def carry(self, packets: Packets) -> Packets:
        """The same packets, at the times when the line starts to send them."""
        lengths = np.rint(packets.size * 8e9 / self._rate).astype(np.int64)
        before = np.cumsum(lengths) - lengths
        starts = np.maximum.accumulate(np.maximum(packets.time - before, self._free_at)) + before
        if len(packets):
            self._free_at = int(starts[-1] + lengths[-1])
        return replace(packets, time=starts)
