"""The test, the interval and the ring logs' reader."""

import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from ppm import binomial, inference, ringlog
from ppm.evidence import Evidence
from ppm.handlers import RouterError
from ppm.matching import Matcher
from ppm.ringlog import SECOND, Ack, Kind, Probe, Reader
from ppm.settings import Settings
from ppm.verdicts import Judge, Verdict
from support.model_router import ModelPath, Ring

WINDOWS = 3000


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_false_alarms_and_intervals_are_as_promised(rate):
    """From the logs to the judge, in windows that do not overlap, with loss at the threshold."""
    settings = Settings(window=2, false_alarm_rate=rate)
    path, evidence = ModelPath(random.Random(rate), 0), Evidence(settings)
    judge = Judge(settings, Verdict.GOOD, random.Random(1))
    readers = Reader(ringlog.PROBE, Probe), Reader(ringlog.ACK, Ack)
    path.loss = settings.loss_threshold
    alarms = covered = 0
    for now in range(2 * SECOND, (WINDOWS + 1) * 2 * SECOND, 2 * SECOND):
        path.run_until(now)
        rings = path.probes, path.acks
        evidence.add(
            *(r.feed(ring.dump(now)).entries for r, ring in zip(readers, rings, strict=True))
        )
        evidence.advance_to(now)
        judge.judge(now, evidence, None)
        alarms += judge.alarm
        covered += evidence.estimate.loss_low <= path.loss <= evidence.estimate.loss_high
    print(f"configured {rate:.0%}: {alarms / WINDOWS:.2%} alarms, {covered / WINDOWS:.1%} covered")
    assert stats.binomtest(alarms, WINDOWS, rate).pvalue > 0.01
    assert covered >= 0.95 * WINDOWS


@given(probes=st.integers(1, 5000), share=st.floats(0, 1))
def test_the_interval_is_scipys(probes, share):
    lost = round(share * probes)
    expected = stats.binomtest(lost, probes).proportion_ci()
    assert inference.interval(lost, probes) == pytest.approx(tuple(expected), abs=1e-6)


@given(probes=st.integers(1, 200) | st.integers(1, 10**6), share=st.floats(0, 1))
def test_the_interval_has_nine_decimals(probes, share):
    lost = round(share * probes)
    low = special.betaincinv(lost, probes - lost + 1, 0.025) if lost else 0
    high = special.betaincinv(lost + 1, probes - lost, 0.975) if lost < probes else 1
    assert inference.interval(lost, probes) == pytest.approx((low, high), abs=1e-9, rel=0)


@given(
    trials=st.integers(1, 200) | st.integers(1, 10**6),
    chance=st.floats(0.0001, 0.9),
    deviations=st.floats(-8, 20),
)
def test_the_tail_is_scipys(trials, chance, deviations):
    count = round(trials * chance + deviations * (trials * chance * (1 - chance)) ** 0.5)
    expected = stats.binom.sf(count - 1, trials, chance)
    assert binomial.at_least(count, trials, chance) == pytest.approx(expected, rel=1e-7, abs=1e-200)


def test_the_daemon_loads_neither_scipy_nor_numpy():
    script = "import sys, ppm.cli, ppm.daemon; print({'scipy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_papers_example_needs_two_percent():
    paper = (10_000, 0.1, 0.05)
    assert inference.alarm_probability(0.1, 0.02, *paper) == pytest.approx(0.05)
    share = inference.needed_share(0.2, 0.99, *paper)
    assert share == pytest.approx(0.02, abs=0.001)
    chances = [inference.alarm_probability(0.2, s, *paper) for s in (share - 0.0001, share)]
    assert chances[0] < 0.99 <= chances[1]
    command = [sys.executable, "-m", "surelink", "sampling", "--false-alarm-rate", "5%"]
    assert subprocess.check_output(command, text=True).endswith(f"ProbeShare = {share * 100:g}%\n")


@given(bursts=st.lists(st.integers(0, 40), max_size=10))
def test_a_reader_knows_exactly_what_it_missed(bursts):
    ring, reader = Ring(ringlog.PROBE, 16, 5), Reader(ringlog.PROBE, Probe)
    reader.feed(ring.dump(0))
    for burst in bursts:
        for _ in range(burst):
            ring.append(1, ring.written, 0, 0, 0)
        batch = reader.feed(ring.dump(0))
        numbers = list(range(ring.written - min(burst, 16), ring.written))
        assert [(probe.number, probe.sequence) for probe in batch.entries] == [
            (n, n) for n in numbers
        ]
        assert (batch.missed, batch.restarted) == (max(0, burst - 16), False)
    assert reader.feed(Ring(ringlog.PROBE, 16, 6).dump(0)).restarted
    for damaged in (b"", ring.dump(0) + b"x", b"x" + ring.dump(0)[1:]):
        with pytest.raises(RouterError):
            reader.feed(damaged)


def matched(acks, probes=10):
    """Probe n leaves at n tenths of a second. An ack is (ms, newest, received, window in ms)."""
    matcher = Matcher(SECOND // 4)
    for n in range(probes):
        matcher.handle_probe(Probe(n, 1, n + 1, (n + 1) * SECOND // 10, 0, 0))
    outcomes = (
        matcher.handle_ack(
            Ack(
                i,
                1,
                newest,
                ms * 10**6,
                0,
                window * 1000,
                0,
                received,
                Kind.ACK if newest else Kind.NOTHING_NEW,
                0,
                0,
            )
        )
        for i, (ms, newest, received, window) in enumerate(acks)
    )
    return [(o.probes, o.lost, o.late) for o in outcomes if o]


def test_what_becomes_of_probes():
    # A straggler turns up.
    assert matched([(310, 3, 2, 1), (320, 3, 3, 1)]) == [(3, 1, 0), (0, -1, 0)]
    # A router holds all back, and lets them go with the newest, which looks quick.
    assert matched([(110, 1, 1, 1), (910, 9, 9, 1)]) == [(1, 0, 0), (8, 0, 5)]
    # The same ack after a long gap in the reports proves nothing of the kind.
    assert matched([(110, 1, 1, 1), (910, 9, 9, 800)]) == [(1, 0, 0), (8, 0, 0)]
    # Probes that were written off are not lost twice.
    waiting = [(110, 1, 1, 1), (900, 0, 0, 1), (1660, 0, 0, 1)]
    assert matched([*waiting, (1700, 10, 2, 1)])[1:] == [(3, 3, 0), (6, 5, 1)]
    # Nothing came back for a while, so nothing is known of the way out.
    assert matched([(110, 1, 1, 1), (3000, 0, 0, 1), (3250, 0, 0, 1)]) == [(1, 0, 0)]
