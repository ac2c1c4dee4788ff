"""Running statistics whose memory does not grow with the capture."""

from collections import Counter

import numpy as np

from surelink.audit.packets import ABSENT, Floats, Integers

MAX_VALUES = 2048
MAX_BINS = 4096
FINEST_BIN = 10**6  # nanoseconds
GAP_BINS_PER_OCTAVE = 64  # so a bin is 1.1% wide
SILENCE = 150 * 10**6  # nanoseconds; longer than a sender's slot or a usual stall


class Values:
    """How often each of the first MAX_VALUES values occurs, and how often the value changes."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.overflowed = False
        self.total = self.changes = 0
        self.least = self.most = self._last = ABSENT

    def add(self, column: Integers) -> None:
        column = column[column != ABSENT]
        if not len(column):
            return
        if not self.total:
            self.least = self.most = self._last = int(column[0])
        changes = int(np.count_nonzero(column[1:] != column[:-1]))
        self.changes += changes + int(column[0] != self._last)
        self._last = int(column[-1])
        self.total += len(column)
        if changes:
            values, counts = np.unique(column, return_counts=True)
        else:
            values, counts = column[:1], np.array([len(column)])
        self.least, self.most = min(self.least, int(values[0])), max(self.most, int(values[-1]))
        if len(values) > MAX_VALUES:
            commonest = np.argsort(-counts, kind="stable")[:MAX_VALUES]
            values, counts, self.overflowed = values[commonest], counts[commonest], True
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            if value in self.counts or len(self.counts) < MAX_VALUES:
                self.counts[value] += count
            else:
                self.overflowed = True


class Timeline:
    """Bytes in bins of time, which double in width whenever MAX_BINS would not do."""

    def __init__(self) -> None:
        self.width = FINEST_BIN
        self.first, self.last = 2**63 - 1, 0
        self.bins = np.zeros(0, np.int64)  # from the one that holds `first`

    def add(self, time: Integers, size: Integers) -> None:
        old = (self.first // self.width + np.arange(len(self.bins))) * self.width
        self.first, self.last = min(self.first, int(time.min())), max(self.last, int(time.max()))
        while self.last // self.width - self.first // self.width >= MAX_BINS:
            self.width *= 2
        places = np.concatenate((old, time)) // self.width - self.first // self.width
        self.bins = np.bincount(places, np.concatenate((self.bins, size))).astype(np.int64)

    def rates(self, window: float) -> tuple[int, int, Floats]:
        """Bit/s in whole windows at least that long, and before it their start and real length."""
        group = max(1, int(np.ceil(window / self.width)))
        inner = self.bins[1:-1]
        sums = inner[: len(inner) // group * group].reshape(-1, group).sum(axis=1)
        start = (self.first // self.width + 1) * self.width
        return start, group * self.width, sums * 8e9 / (group * self.width)


class Gaps:
    """The times between packets, in logarithmic bins."""

    def __init__(self) -> None:
        self.counts = np.zeros(64 * GAP_BINS_PER_OCTAVE, np.int64)
        self.sums = np.zeros(len(self.counts))
        self.longest = 0
        self.backwards = 0  # stamps before an earlier packet's, which count as gaps of 0
        self.silences = self.silent_time = 0
        self._latest: int | None = None
        self._last_gap = 0

    def add(self, time: Integers) -> None:
        if self._latest is not None:
            time = np.concatenate(([self._latest], time))
        latest = np.maximum.accumulate(time)
        self._latest = int(latest[-1])
        self.backwards += int(np.count_nonzero(time < latest))
        gaps = np.diff(latest)
        if not len(gaps):
            return
        places = (np.log2(gaps + 1.0) * GAP_BINS_PER_OCTAVE).astype(np.int64)
        self.counts += np.bincount(places, minlength=len(self.counts))
        self.sums += np.bincount(places, gaps, len(self.counts))
        self.longest = max(self.longest, int(gaps.max()))
        # A slow stream has long gaps too, but one after another.
        before = np.concatenate(([self._last_gap], gaps[:-1]))
        silences = gaps[(gaps > SILENCE) & (gaps // 5 > before)]
        self.silences += len(silences)
        self.silent_time += int(silences.sum())
        self._last_gap = int(gaps[-1])

    def means(self) -> tuple[Floats, Integers]:
        """The mean gap in each bin that has any, and how many it has."""
        used = self.counts > 0
        return self.sums[used] / self.counts[used], self.counts[used]

    def quantile(self, share: float, by_time: bool = False) -> int:
        """With `by_time`, that share of the time, not of the gaps, is in gaps no longer."""
        means, counts = self.means()
        if not len(means):
            return 0
        running = np.cumsum(means * counts if by_time else counts)
        return round(float(means[np.searchsorted(running, share * running[-1])]))
