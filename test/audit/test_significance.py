"""The test of each feature, on seeded streams with a planted leak or none."""

import numpy as np
import pytest
from scipy import stats

from surelink.audit import classifier, gaps, significance
from surelink.audit.features import Table, Windows
from surelink.audit.packets import FIELDS, Packets
from surelink.audit.schedule import Schedule

START, SLOT = 1_800_000_000 * 10**9, 10**6  # nanoseconds
SLOTS = 100  # in a window


def wander(random, *shape):
    """Noise of deviation 1, with as much power in each octave of time as in any other."""
    spectrum = np.fft.rfft(random.normal(size=shape), axis=0).T
    noise = np.fft.irfft(spectrum / np.sqrt(1 + np.arange(spectrum.shape[-1])), shape[0]).T
    return noise / noise.std(axis=0)


def measured(times, labels, edges=None):
    edges = np.arange(len(labels) + 1) * SLOTS * SLOT if edges is None else edges
    windows = Windows(Schedule(START + edges[:-1], START + edges[1:], tuple(map(str, labels))))
    time = START + np.sort(times.astype(np.int64), axis=None)
    fields = dict.fromkeys(FIELDS, np.zeros_like(time))
    windows.add("a > b", Packets(time, np.full(len(time), 1400), fields))
    return significance.assess(classifier.score(windows.table()), shuffles=399)


def assessed(sender, seed=1, windows=200):
    """`sender` gives the packets' times from the slots' times and from the label of each slot."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=windows)
    ticks = (np.arange(windows * SLOTS) + 0.3) * SLOT
    return measured(sender(random, ticks, np.repeat(labels, SLOTS)), labels)


def wider_quartiles(random, ticks, load):
    """The gaps' quartiles are 9.5 us from their median, and load moves them by 0.5 us."""
    return ticks + (10e3 + 524 * load) * random.normal(size=len(ticks))


def back_to_back(random, ticks, load):
    """One departure in 30 has another 4 us behind it, and load adds 0.2 us to that."""
    first = ticks + random.uniform(0, 300e3, len(ticks))
    second = first + random.normal(4000 + 200 * load, 300)
    return np.concatenate((first, second[random.random(len(ticks)) < 1 / 30]))


def trains(random, ticks, inside=0, jitter=0):
    spacing = random.normal(2000 + inside * np.ones(len(ticks)), 300, (5, len(ticks)))
    return ticks + (20e3 + jitter) * random.normal(size=len(ticks)) + np.cumsum(spacing, axis=0)


def under_drift(random, ticks, load):
    """The machine moves the gaps in a train a hundred times as far as load does."""
    drift = 1500 * np.sin(np.linspace(0, np.pi / 2, len(ticks)))
    return trains(random, ticks, inside=drift + 15 * load)


def wandering(random, ticks, _):
    level, width, spacing = wander(random, len(ticks), 3).T
    return trains(random, ticks + 30e3 * level, 200 * spacing, 4e3 * width)


LEAKS = {
    "quartiles": (wider_quartiles, 600, ""),
    "back to back": (back_to_back, 200, ""),
    "inside trains": (lambda r, t, load: trains(r, t, inside=20 * load), 200, "train"),
    "between trains": (lambda r, t, load: trains(r, t, jitter=4e3 * load), 200, "between dep"),
    "under drift": (under_drift, 200, "less its recent median"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_planted_leak_is_significant(leak):
    sender, windows, named = LEAKS[leak]
    found = assessed(sender, windows=windows)
    assert found.least_p == 1 / 400
    assert any(named in feature.name for feature in found.significant)


def test_a_stream_that_wanders_is_not_accused():
    found = assessed(wandering)
    assert (found.significant, found.testable) == ([], True)


def test_windows_whose_length_follows_the_label_are_no_leak():
    random = np.random.default_rng(1)
    labels = random.integers(2, size=200)
    edges = np.cumsum([0, *(50 + 50 * labels)]) * SLOT
    times = np.arange(0, edges[-1], SLOT) + random.uniform(0, 300e3, edges[-1] // SLOT)
    assert measured(times, labels, edges).significant == []


def test_a_perfect_stream_is_not_accused():
    found = assessed(lambda random, ticks, load: ticks, windows=30)
    assert found.significant == []


def test_no_features_are_no_leak():
    found = of_table(np.zeros((30, 0)), np.arange(30) % 7 % 2)
    assert (found.features, found.least_p, found.significant) == (0, 1, [])


def test_departures_are_the_first_packets_of_trains():
    times = np.array([0, 2, 4, 1000, 1003, 1700, 3000, 3002]) * 1000
    assert gaps.departures(times).tolist() == [0, 3, 5, 6]
    assert gaps.departures(times[[0, 3, 5, 6]]).tolist() == [0, 1, 2, 3]


def of_table(values, labels, shuffles=99):
    names = [str(column) for column in range(values.shape[1])]
    table = Table(names, values.astype(np.float32), list(map(str, labels)), 1)
    return significance.assess(classifier.score(table), shuffles)


def test_labels_that_take_turns_cannot_be_tested():
    labels = np.arange(60) % 2
    found = of_table(labels[:, None], labels)
    assert (found.testable, found.least_p) == (False, 1)


def test_one_of_five_labels_may_stand_out():
    random = np.random.default_rng(1)
    labels, values = random.integers(5, size=200), random.normal(size=(200, 8))
    values[:, 3] += 2 * (labels == 4)
    found = of_table(values, labels, 399)
    assert {feature.name[0] for feature in found.significant} == {"3"}


SCHEDULES = {
    "independent": lambda random: random.integers(2, size=120),
    "long runs": lambda random: np.cumsum(random.random(120) < 0.15) % 2,
    "uneven": lambda random: random.choice(3, 120, p=(0.75, 0.15, 0.1)),
}


def false_alarms(schedule, runs):
    """The least p of each run, on features that wander, walk at random or are nearly always 0."""
    least = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        walks, rare = random.normal(size=(120, 2)).cumsum(axis=0), random.random((120, 2)) < 0.03
        values = np.hstack((wander(random, 120, 3), walks, rare))
        least.append(of_table(values, SCHEDULES[schedule](random)).least_p)
    return np.array(least)


def assert_at_their_level(least):
    for level in (0.01, 0.1):
        alarms = int(np.sum(least <= level))
        assert stats.binomtest(alarms, len(least), level, alternative="greater").pvalue > 0.005


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("runs", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_false_alarms_on_correlated_features(schedule, runs):
    assert_at_their_level(false_alarms(schedule, runs))


@pytest.mark.slow
def test_false_alarms_on_streams_that_wander():
    assert_at_their_level(np.array([assessed(wandering, seed, 60).least_p for seed in range(200)]))
