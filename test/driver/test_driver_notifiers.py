"""Tasks sleep when notifiers say so, and wake again. One that spun would stop simulated time."""

from pathlib import Path

import pytest

from driver_harness import scratch_folder, values, write_pcap  # noqa: F401

PULLERS = ["p :: Unqueue -> Discard", "p :: Discard", "p :: ToDump(out.pcap)"]
# Each gives three packets when it is made active.
SOURCES = [
    "s :: InfiniteSource(LIMIT 3, ACTIVE false)",
    "s :: InfiniteSource(LIMIT 3, ACTIVE false) -> Queue",
    "s :: InfiniteSource(LIMIT 3, ACTIVE false) -> Queue(1) -> Null -> Counter",
    "s :: FromDump(in.pcap, ACTIVE false)",
    "s :: FromDump(in.pcap, ACTIVE false, TIMING true)",
]


@pytest.mark.parametrize("puller", PULLERS)
@pytest.mark.parametrize("source", SOURCES)
def test_a_puller_sleeps_until_there_are_packets(driver, source, puller):
    write_pcap(Path("in.pcap"), [(seconds * 10**9, b"packet") for seconds in (1, 2, 3)])
    graph = f"{source} -> {puller}; Script(wait 1, print p.count, write s.active true)"
    assert values(driver, graph, "p.count") == ["0", "3"]


@pytest.mark.parametrize("puller", PULLERS)
def test_nothing_ever_comes_from_idle(driver, puller):
    assert values(driver, f"Idle -> Null -> Unqueue -> Queue -> {puller}", "p.count") == ["0"]


def test_a_queue_wakes_each_of_its_pullers(driver):
    graph = """s :: InfiniteSource(LIMIT 4, ACTIVE false) -> q :: Queue;
               q -> a :: Unqueue(LIMIT 2) -> Discard; q -> b :: Unqueue(LIMIT 2) -> Discard;
               Script(wait 1, write s.active true)"""
    assert values(driver, graph, "a.count", "b.count") == ["2", "2"]


def test_a_source_goes_on_while_any_of_its_queues_has_room(driver):
    graph = """s :: InfiniteSource -> t :: Tee;
               t[0] -> a :: Queue(2) -> Idle; t[1] -> b :: Queue(5) -> Idle"""
    assert values(driver, graph, "s.count", "a.drops", "b.drops") == ["5", "3", "0"]


@pytest.mark.parametrize(("sink", "count"), [("Discard", "9"), ("Idle", "2")])
def test_a_sink_without_a_notifier_always_has_room(driver, sink, count):
    graph = f"s :: InfiniteSource(LIMIT 9) -> t :: Tee; t[0] -> Queue(2) -> Idle; t[1] -> {sink}"
    assert values(driver, graph, "s.count") == [count]


@pytest.mark.parametrize(
    ("write", "count"), [("q.capacity 7", "7"), ("q.reset", "8"), ("u.limit 3", "7")]
)
def test_room_in_a_queue_wakes_its_source(driver, write, count):
    graph = f"""s :: InfiniteSource -> q :: Queue(4) -> u :: Unqueue(LIMIT 0) -> Discard;
                Script(wait 1, print s.count, write {write})"""
    assert values(driver, graph, "s.count") == ["4", count]


@pytest.mark.parametrize("between", ["Null", "Unqueue", "Queue"])
def test_a_source_that_is_reset_starts_again(driver, between):
    graph = f"""s :: InfiniteSource(LIMIT 3) -> {between} -> d :: Discard;
                Script(wait 1, write s.reset)"""
    assert values(driver, graph, "d.count") == ["6"]


@pytest.mark.parametrize("end", ["Idle", "n :: Null -> n"])
def test_a_source_whose_packets_could_reach_nothing_does_not_start(driver, end):
    assert values(driver, f"s :: InfiniteSource -> {end}", "s.count") == ["0"]
