"""What changes from one packet to the next with the same SPI.

Several paths may share a pair of addresses, each with its own size, TTL and sequence numbers. They
take turns, which is no sign of a leak, so each is compared only with itself.
"""

from collections import Counter

import numpy as np

from surelink.audit.packets import ABSENT, Integers, Packets
from surelink.audit.tallies import Values

MAX_STREAMS = 256  # the most recent
PER_PATH = ("size", "ttl", "flow_label", "source_port", "destination_port")
LEAST_SEGMENT = 200  # bytes of UDP payload
ETHERNET_MTU = 1500


class Streams:
    def __init__(self, header: int) -> None:
        """`header` is the length of the IP and UDP headers."""
        self.pairs = 0  # packets that had an earlier one to be compared with
        self.changes: Counter[str] = Counter()
        self.steps = Counter(next=0, ahead=0, repeated=0, back=0)  # of the sequence number
        self.batches = 0
        self.segment = 0  # the size of the packets into which the batches are cut
        self.overflowed = False  # more than MAX_STREAMS were in use at once
        self._header = header
        self._cells = Values()  # large payloads, each divided by the sequence numbers that it used
        self._latest: Packets | None = None

    def add(self, packets: Packets) -> None:
        if not len(packets):
            return
        if self._latest is not None:
            packets = Packets.join([self._latest, packets])
        order = np.argsort(packets.fields["spi"], kind="stable")
        same = np.diff(packets.fields["spi"][order]) == 0
        self._latest = packets[np.sort(order[np.append(~same, True)])[-MAX_STREAMS:]]
        before, after = order[:-1][same], order[1:][same]
        self.pairs += len(after)
        self.overflowed |= int(np.sum(same & ~np.append(same[1:], False))) > MAX_STREAMS

        sequence = packets.fields["sequence"]
        known = (sequence[before] != ABSENT) & (sequence[after] != ABSENT)
        step = sequence[after] - sequence[before]
        segments = self._segments(packets.size[before], packets.size[after], step * known)
        due = np.maximum(segments, 1)
        self.steps["next"] += int(np.sum(known & (step >= 1) & (step <= due)))
        self.steps["ahead"] += int(np.sum(known & (step > due)))
        self.steps["repeated"] += int(np.sum(known & (step == 0)))
        self.steps["back"] += int(np.sum(known & (step < 0)))
        for name in PER_PATH:
            column = packets.size if name == "size" else packets.fields[name]
            differs = column[before] != column[after]
            self.changes[name] += int(
                np.sum(differs & (segments == 0) if name == "size" else differs)
            )

    def _segments(self, size: Integers, next_size: Integers, step: Integers) -> Integers:
        """With segmentation offload, a capture on a gateway shows several cells as one packet.
        Gives the cells in each packet, or 0 where that cannot explain its size and the next."""
        payload = size - self._header
        unit = np.gcd(payload, next_size - self._header)
        large = size > ETHERNET_MTU
        each, rest = np.divmod(payload, np.maximum(step, 1))
        whole = large & (step > 0) & (rest == 0) & (each >= LEAST_SEGMENT)
        self._cells.add(each[whole])
        own = np.where(whole, np.gcd(unit, each), unit)
        # After a loss the step is too long to give the cell's size, so the usual one comes first.
        usual = max(self._cells.counts, key=self._cells.counts.__getitem__, default=0)
        unit = np.where(unit % usual == 0, usual, own) if usual else own
        count = payload // np.maximum(unit, 1)
        overtaken = (step < 0) & (unit == usual)
        fits = (unit >= LEAST_SEGMENT) & (overtaken | (step > 0) & ((count <= step) | large))
        if (batched := fits & (count > 1)).any():
            self.batches += int(batched.sum())
            smallest = int(unit[batched].min()) + self._header
            self.segment = min(self.segment or smallest, smallest)
        return np.where(fits, count, 0)
