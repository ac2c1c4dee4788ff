"""Which features follow the schedule, over the whole run.

A shift that is too small to show in one window adds up over hundreds. Each feature's normal scores
are compared between the labels, and then between the labels of shuffled schedules. The features
stay in their order, so their drift weighs on the shuffles as it does on the real schedule. The
shuffles keep the lengths of the labels' runs, so a schedule with long runs is judged fairly too.

A feature's corrected p-value is the share of schedules in which *any* feature stands out as far:
the maximum-statistic method of Westfall and Young. Where nothing leaks and the labels were drawn
independently or by a Markov chain, the real schedule is just one more shuffle. So the chance that
any feature is called significant is at most LEVEL, however the features depend on each other.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from surelink.audit.classifier import Matrix, Scores
from surelink.audit.packets import Integers

LEVEL = 0.01
SHUFFLES = 1999  # so the least p-value is 0.0005
_BLOCK = 500  # features, and schedules, that are multiplied at a time


@dataclass(frozen=True)
class Feature:
    name: str
    p: float  # corrected for the number of features
    strength: float  # the difference between the labels, as a multiple of a shuffle's usual one


@dataclass(frozen=True)
class Significance:
    windows: int
    features: int
    shuffles: int
    level: float
    testable: bool  # false if the shuffles are too like the schedule for any p to reach the level
    least_p: float
    significant: list[Feature]  # the strongest first


def assess(scores: Scores, shuffles: int = SHUFFLES) -> Significance:
    schedules = _schedules(scores.labels, shuffles)
    own, greatest = np.zeros(len(scores.names)), np.zeros(len(schedules))
    with threadpool_limits(1):
        for first in range(0, len(own), _BLOCK):
            strengths = _strengths(scores.values[:, first : first + _BLOCK], schedules)
            own[first : first + _BLOCK] = strengths[0]
            greatest = np.maximum(greatest, strengths.max(axis=1))
    # Rounding must not break a tie in favour of a leak.
    p = (len(greatest) - np.searchsorted(np.sort(greatest), own * (1 - 1e-4))) / len(greatest)
    return Significance(
        windows=len(scores.labels),
        features=len(own),
        shuffles=shuffles,
        level=LEVEL,
        testable=bool((schedules == schedules[0]).all(axis=1).mean() <= LEVEL),
        least_p=float(p.min(initial=1)),
        significant=[
            Feature(scores.names[i], float(p[i]), float(own[i]))
            for i in np.argsort(-own, kind="stable")
            if p[i] <= LEVEL
        ],
    )


def _schedules(labels: Integers, shuffles: int) -> NDArray[np.int8]:
    """The real schedule, and then shuffles in which each label follows each other as often. The
    seed is fixed, so that a capture always gets the same report."""
    random = np.random.default_rng(0)
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    runs, lengths = labels[starts], np.diff(starts, append=len(labels))
    # A tour lasts from one run of the commonest label to the next. The two ends are no whole tours.
    tours = np.cumsum(runs == np.bincount(runs).argmax())
    lengths_of = [lengths[runs == label] for label in range(labels.max() + 1)]
    schedules = np.empty((1 + shuffles, len(labels)), np.int8)
    schedules[0] = labels
    for schedule in schedules[1:]:
        places = np.arange(tours[-1] + 1)
        random.shuffle(places[1:-1])
        order = runs[np.argsort(places[tours], kind="stable")]
        for label, own in enumerate(lengths_of):
            lengths[order == label] = random.permutation(own)
        schedule[:] = np.repeat(order, lengths)
    return schedules


def _strengths(scores: Matrix, schedules: NDArray[np.int8]) -> Matrix:
    """For each schedule and feature, the root of the sum of squares between the labels, scaled so
    that every feature's mean square over the schedules is 1."""
    centred = scores - scores.mean(axis=0)
    sizes = np.bincount(schedules[0]).tolist()
    squares = np.zeros((len(schedules), scores.shape[1]), np.float32)
    for first in range(0, len(schedules), _BLOCK):
        rows = slice(first, first + _BLOCK)
        rest = np.zeros_like(squares[rows])  # the sums of all labels add up to zero
        for label, size in enumerate(sizes[:-1]):
            sums = (schedules[rows] == label).astype(np.float32) @ centred
            squares[rows] += sums**2 / size
            rest -= sums
        squares[rows] += rest**2 / sizes[-1]
    return np.asarray(np.sqrt(squares / np.maximum(squares.mean(axis=0), 1e-6)), np.float32)
