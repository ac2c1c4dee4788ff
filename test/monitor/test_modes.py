"""The mode policies, in the simulated time of `surelink predict`."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.demand import replays, workloads
from ppm import leak
from ppm.governors import Reading
from ppm.mode_policy import Demand, Paper, Thrifty, load
from support.manual import first_example
from surelink.predict import tunnel
from surelink.predict.arrivals import Arrivals
from surelink.predict.replay import Rung, replay

LADDER = [Rung(rate, 1400, 1302) for rate in leak.even_ladder(200_000, 200_000_000, 8)]
CAPACITIES = tuple(rung.capacity for rung in LADDER)
RULE = leak.TokenRule(8, 0.1, leak.instants_for(0.6, 8, 0.1))


def flows(*stretches, size=1500):
    """Each is a start, an end and bit/s. A last packet marks the end of the time."""
    times = [np.arange(start, end, 0.01) for start, end, _ in stretches]
    sizes = np.concatenate(
        [np.full(len(t), s[2] / 800) for t, s in zip(times, stretches, strict=True)]
    )
    return Arrivals(np.concatenate(times), sizes, np.maximum(sizes / size, 1e-9))


def run(out, back=None, policy=Thrifty, rule=RULE):
    return replay([out, back or flows((0, 0.01, 1))], [LADDER, LADDER], rule, policy)


def test_bulk_takes_one_token_up_and_one_down():
    rounds = [(start, start + 30) for start in range(0, 300, 60)]
    out = flows(*((*span, 180e6) for span in rounds), (299.9, 300, 1))
    back = flows(*((*span, 3e6) for span in rounds), size=52)
    ours, papers = run(out, back), run(out, back, Paper)
    assert np.count_nonzero(np.diff(ours.rates[0])) == 10
    assert ours.overhead < 0.2 < papers.overhead


@pytest.mark.parametrize("policy", [Thrifty, Paper])
@settings(max_examples=15)
@given(
    bursts=st.lists(st.tuples(st.floats(0.1, 20), st.floats(1e4, 1.5e8)), min_size=1, max_size=8)
)
def test_after_any_demand_the_tunnel_settles_and_has_kept_a_token_to_rise(policy, bursts):
    starts = itertools.accumulate((2 * length for length, _ in bursts), initial=0)
    stretches = [
        (at, at + length, rate) for at, (length, rate) in zip(starts, bursts, strict=False)
    ]
    idle_until = round(stretches[-1][1]) + 250
    rates = run(flows(*stretches, (idle_until, idle_until + 1, 1e8)), policy=policy).rates[0]
    assert rates[10 * idle_until - 1] == 200_000 and rates[-1] > 50e6


def test_lulls_too_short_to_pay_for_their_tokens_are_soon_sat_out():
    out = flows(*((start, start + 2, 1e8) for start in range(0, 600, 5)))
    assert not np.diff(run(out).rates[0][3000:]).any()


def test_web_pages_do_not_send_it_to_the_top_and_a_download_does():
    pages = [(n / 2, n / 2 + 0.05, 8e7) for n in range(400)]
    rates = run(flows(*pages, (200, 205, 1.8e8))).rates[0]
    assert rates[1000:2000].max() < 30e6 and rates[-1] == 200e6


def test_under_a_crowd_of_pages_it_keeps_to_one_mode_and_rises_for_the_downloads():
    found = tunnel.predict(replays.peer_with(""), 2, replays.capture(seed=77))
    rates = found.rates[0]
    assert 20e6 < np.median(rates) < 45e6 and found.overhead < 0.68
    for at in workloads.plan_web(replays.SECONDS, seed=77)[1]:
        assert rates[round(10 * at) :][:80].max() == 200e6
    assert np.count_nonzero(rates == 200e6) < 200  # the downloads need 7.5 s of it


@pytest.mark.parametrize("interval", [0.1, 1])
def test_when_the_crowd_has_gone_the_tunnel_settles(interval):
    out, back = replays.capture(seed=78)
    out = Arrivals(*map(np.append, (out.time, out.bytes, out.packets), (200, 60, 1)))
    peer = replays.peer_with(f"ModeInterval = {interval}s")
    assert [rates[-1] for rates in tunnel.predict(peer, 2, (out, back)).rates] == [2e5, 2e5]


def test_a_ping_moves_nothing_and_a_conversation_gets_shorter_gaps():
    def packets(gap):
        times = np.arange(0, 100, gap)
        return Arrivals(times, np.full(len(times), 84.0), np.ones(len(times)))

    assert run(packets(1)).changes == 0
    chat = run(packets(0.02))
    assert 1e6 < chat.rates[0][-1] < 2e6 and chat.delay_95 < 0.06


def demand(mode, offered, tokens, capacity=None):
    carried = capacity or CAPACITIES[mode]
    return Demand(1, 0.2, mode, tokens, CAPACITIES, carried, offered, offered / 12000, 0, 0)


def test_the_papers_policy_follows_figure_2a():
    def choose(*arguments):
        return Paper(RULE)(demand(*arguments))

    full = CAPACITIES[2]
    # With n tokens, it adds an nth of what is left to the top; none counts as one.
    assert [choose(2, full, tokens) for tokens in (0, 1, 2, 3, 6)] == [7, 7, 7, 6, 6]
    assert [choose(5, 0, tokens) for tokens in (3, 4)] == [5, 0]


def test_no_token_is_spent_on_a_mode_that_congestion_would_not_allow():
    for capacity, rises in ((CAPACITIES[4], True), (CAPACITIES[4] / 2, False)):
        choose = Thrifty(RULE)
        assert (choose(demand(4, 2 * CAPACITIES[4], 6, capacity)) > 4) == rises


def test_a_slow_path_that_is_full_counts_as_a_full_peer():
    def reading(time, offered):
        return Reading.parse(f"{time} 9 0 0 3\n0 0 0 0 100 100 1000\n{offered} 1 0 0 10 10 40\n")

    found = reading(2, 1).since(reading(1, 0))
    assert (found.offered, found.capacity, found.capacities) == (80, 100, (100, 1000))
    assert reading(3, 0).since(reading(2, 1)).offered == 0


@pytest.mark.parametrize(
    ("changes", "instants", "modes"), [(0, 5, 3), (2, 6, 3), (9, 4, 2), (3, 7, 4)]
)
def test_the_bits_in_some_changes_are_those_of_a_count(changes, instants, modes):
    sequences = itertools.product(range(modes), repeat=instants)
    count = sum(np.count_nonzero(np.diff((0, *s))) <= changes for s in sequences)
    assert leak.bits_in(changes, instants, modes) == pytest.approx(math.log2(count))


def test_a_transfer_that_waits_for_the_first_token_asks_for_the_top_through_tcps_pauses():
    capacities = tuple(0.92 * rung.rate for rung in LADDER)
    choose = Thrifty(leak.TokenRule(8, 0.1, 202))
    asked = []
    for tick in range(50):
        offered, backlog = (0, 0) if tick % 20 >= 15 else (360e3, 36e3)
        facts = (capacities, capacities[0], offered, offered / 12e3, backlog, 224e3)
        asked.append(choose(Demand(tick / 10, 0.1, 0, tick / 202, *facts)))
    assert set(asked[10:]) - {0} == {7}  # to stay costs no token


def test_the_manuals_policy_asks_for_twice_what_is_offered(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(first_example("extending", "def mode_policy"))
    choose = load(str(file))(RULE)
    offered = CAPACITIES[4] / 2
    assert choose(Demand(1, 0.2, 0, 1, CAPACITIES, CAPACITIES[0], offered, 1, 0, 0)) == 4
