"""DepartureQueue, which keeps departure times for a stock device."""

import statistics
from itertools import groupby, pairwise
from operator import itemgetter

import pytest

from lab.capture import read_pcap, write_pcap
from lab.loopback import router
from lab.node import wait_for
from support.graphs import PRELUDE, attempt, drop_counts, frames, ip_packet, simulate
from support.processes import stall

# Any bytes will do for cells. The scheduler's timestamp is their departure time.
CELLS = """InfiniteSource(LENGTH 1000) -> t :: SlotScheduler({})
    -> UDPIPEncap(192.0.2.1, 1, 192.0.2.2, 1)"""
DUMP = "ToDump({}.pcap, ENCAP IP, SNAPLEN 40, NANO true)"


def departures(driver, folder, clock, arguments="", more="", seconds=1):
    """The planned and the real times of the cells, all that left, and the queue's handlers."""
    values = simulate(
        driver,
        folder,
        f"""{CELLS.format(clock)} -> copy :: Tee -> q :: DepartureQueue({arguments})
            -> SetTimestamp -> {DUMP.format("left")}; copy[1] -> {DUMP.format("planned")}; {more}
            DriverManager(wait {seconds}s, stop)""",
        *("q.lateness", "q.length", "q.drop_details"),
    )
    left = read_pcap(folder / "left.pcap")
    planned = [frame.time for frame in read_pcap(folder / "planned.pcap")]
    return planned, [frame.time for frame in left if frame.size == 1028], left, values


def other_packets(folder, count):
    write_pcap(folder / "others.pcap", frames([ip_packet(60)] * count, gap=0.0137))
    return "FromDump(others.pcap, TIMING true) -> q;"


def test_cells_that_are_made_ahead_leave_on_time(driver, tmp_path):
    planned, real, _, (lateness, length, drops) = departures(
        driver, tmp_path, "16Mbps, LEAD 20ms", "JITTER 0"
    )
    assert len(real) > 1900 and real == pytest.approx(planned[: len(real)], abs=3e-6, rel=0)
    assert (len(planned) - len(real), int(length), drops) == (40, 40, "")
    assert sum(map(int, lateness.split()[:2])) == len(real)


def test_a_slots_cells_share_an_offset_within_the_slot(driver, tmp_path):
    planned, real, _, _ = departures(driver, tmp_path, "16Mbps, LEAD 2ms")
    offsets = [left - due for due, left in zip(planned, real, strict=False)]
    assert min(offsets) > -1e-6 and max(offsets) < 1003e-6
    assert 50e-6 < statistics.stdev(offsets) < 250e-6
    slots = [
        [left for _, left in cells]
        for _, cells in groupby(zip(planned, real, strict=False), itemgetter(0))
    ]
    assert {len(cells) for cells in slots[1:]} == {2}
    assert max(cells[-1] - cells[0] for cells in slots) < 3e-6


def test_other_packets_keep_clear_of_departures(driver, tmp_path):
    others = other_packets(tmp_path, 72)
    planned, real, left, _ = departures(driver, tmp_path, "8Mbps, LEAD 2ms", "JITTER 0", others)
    assert real == pytest.approx(planned[: len(real)], abs=3e-6, rel=0)
    before_cells = [b.time - a.time for a, b in pairwise(left) if a.size != b.size == 1028]
    assert len(left) - len(real) == 72 and min(before_cells) > 195e-6


def test_close_departures_shut_no_other_packet_out(driver, tmp_path):
    others = other_packets(tmp_path, 14)
    _, real, left, _ = departures(driver, tmp_path, "80Mbps, SLOT 100us, LEAD 2ms", "", others, 0.2)
    assert len(left) - len(real) == 14


def test_no_more_than_the_limit_wait(driver, tmp_path):
    planned, real, _, (_, length, drops) = departures(
        driver, tmp_path, "400Mbps, LEAD 500ms", seconds=0.3
    )
    assert (real, int(length)) == ([], 8192)
    assert drop_counts(drops) == {"overflow": len(planned) - 8192}


def stall_and_swap(driver, folder, arguments, *options):
    """In real time. A stall leaves a gap and no burst, and a hot swap loses no cell that waits."""
    graph = f"""{PRELUDE} {CELLS.format("800kbps, SLOT 10ms, LEAD 100ms")}
        -> q :: DepartureQueue(JITTER 0{arguments}) -> c :: Counter -> SetTimestamp -> """

    def wait_for_cells():
        before = int(handlers.read("c.count"))
        wait_for(lambda: int(handlers.read("c.count")) > before + 12, "more cells")

    with router(driver, folder, "r", *options, "-e", graph + DUMP.format("left")) as handlers:
        wait_for_cells()
        stall(handlers.server_pid(), 0.3)
        wait_for_cells()
        assert int(handlers.read("q.stalls")) >= 1 and int(handlers.read("t.missed_slots")) >= 28
        handlers.write("hotconfig", graph + "swapped :: Discard")
        wait_for(lambda: "swapped" in handlers.read("list"), "the swap")
        wait_for_cells()
        handlers.write("t.active", "false")
        wait_for(lambda: handlers.read("q.length") == "0", "the last cell")
        left = sum(map(int, handlers.read("q.lateness").split())) - int(handlers.read("q.stalls"))
        assert (left, handlers.read("q.drops")) == (int(handlers.read("t.count")), "0")
        handlers.write("q.reset")
        counts = [handlers.read(f"q.{name}") for name in ("count", "stalls", "lateness")]
        assert counts == ["0", "0", "0 0 0 0 0"]
    times = [frame.time for frame in read_pcap(folder / "left.pcap")]
    assert max(b - a for a, b in pairwise(times)) > 0.28
    # Ten cells were waiting. A cell that is late by less than a slot may come close to the next.
    assert min(b - a for a, b in zip(times, times[4:], strict=False)) > 0.015


def test_a_stall_and_a_swap(driver, tmp_path):
    stall_and_swap(driver, tmp_path, "")


def test_a_stall_and_a_swap_with_a_thread(click, threaded, tmp_path):
    stall_and_swap(click, tmp_path, ", THREAD 1", "-j", "2")


@pytest.mark.parametrize(
    ("graph", "advice"),
    [
        ("Idle -> DepartureQueue(JITTER 1s) -> Discard", "JITTER must be"),
        ("Idle -> DepartureQueue(THREAD 1) -> Discard", "there is no thread 1"),
        ("Idle -> DepartureQueue(THREAD -1) -> Discard", "there is no thread -1"),
        ("Idle -> DepartureQueue(THREAD 0) -> Discard", "name another"),
        ("Idle -> DepartureQueue -> DepartureQueue -> Discard", "only one can"),
        ("Idle -> DepartureQueue -> Discard; SurelinkSocket(TIMING relaxed)", "only one can"),
        ("Idle -> TFCPad(100) -> SlotScheduler(1Mbps) -> DepartureQueue -> Discard", "unsealed"),
    ],
)
def test_a_mistake_says_what_to_change(driver, tmp_path, graph, advice):
    result = attempt(driver, tmp_path, "-q", "-e", PRELUDE + graph)
    assert result.returncode == 1 and advice in result.stderr
