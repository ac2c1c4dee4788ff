"""TFCQueue, TFCPad and SlotScheduler, with stock neighbours."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.capture import read_pcap, write_pcap
from lab.loopback import router
from lab.node import wait_for
from support.graphs import PRELUDE, drop_counts, frames, ip_packet, simulate
from support.processes import stall

DUMP = "ToDump(out.pcap, ENCAP IP, SNAPLEN 0)"


def test_the_five_line_shaper(driver, tmp_path):
    write_pcap(tmp_path / "in.pcap", frames([ip_packet(700, i) for i in range(100)], gap=0.003))
    simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap, TIMING true) -> Queue -> TFCPad(SIZE 1200)
            -> SlotScheduler(RATE 9.6Mbps) -> UDPIPEncap(192.0.2.1, 1, 192.0.2.2, 1) -> {DUMP};
            DriverManager(wait 1.0095s, stop)""",
    )
    wan = read_pcap(tmp_path / "out.pcap")
    assert [frame.size for frame in wan] == [1228] * 1000
    assert {round(b.time - a.time, 6) for a, b in pairwise(wan)} == {0.001}


def test_the_offsets_of_the_worked_example(driver, tmp_path):
    packets = [ip_packet(size, 0x01010101) for size in (750, 750, 60, 240, 3000)]
    write_pcap(tmp_path / "in.pcap", frames(packets))
    simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap) -> TFCPad(1404) -> SlotScheduler(11232kbps) -> {DUMP};
            DriverManager(wait 14.5ms, stop)""",
    )
    cells = [frame.data for frame in read_pcap(tmp_path / "out.pcap")]
    assert [cell[:4] for cell in cells] == [n.to_bytes(4, "big") for n in (0, 100, 2000, 600, 0)]
    assert b"".join(cell[4:] for cell in cells) == b"".join(packets).ljust(7000, b"\0")


@settings(max_examples=30)
@given(
    sizes=st.lists(st.integers(20, 100) | st.integers(20, 9000), min_size=1, max_size=20),
    cell=st.integers(5, 12) | st.integers(5, 9100),
)
def test_any_packets_cross_in_any_cell_size(driver, tmp_path, sizes, cell):
    packets = [ip_packet(s, i, 6 if s >= 40 and s % 3 == 0 else 4) for i, s in enumerate(sizes)]
    write_pcap(tmp_path / "in.pcap", frames(packets))
    rate = (sum(sizes) // (cell - 4) + 2) * cell * 8 + 1000
    simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap) -> TFCPad({cell}) -> SlotScheduler({rate}bps) -> TFCUnpad -> {DUMP};
            DriverManager(wait 1.1s, stop)""",
    )
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == packets


def test_what_is_not_ip_is_counted_and_rejected(driver, tmp_path):
    good = ip_packet(60)
    bad = [good[:59], b"\x45\0\0\x13" + good[4:], ip_packet(9001)]
    write_pcap(tmp_path / "in.pcap", frames([*bad, good + b"padding"]))
    details, rejects = simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap) -> pad :: TFCPad(100) -> SlotScheduler(1Mbps) -> TFCUnpad -> {DUMP};
            pad[1] -> rejects :: Counter -> Discard; DriverManager(wait 1s, stop)""",
        *("pad.drop_details", "rejects.count"),
    )
    assert drop_counts(details) == {"truncated": 1, "bad_length": 1, "too_long": 1}
    assert rejects == "3"
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == [good]


def test_an_endless_source_of_rubbish_does_not_stop_the_cells(driver, tmp_path):
    graph = """InfiniteSource(DATA rubbish) -> pad :: TFCPad(125) -> SlotScheduler(1Mbps)
               -> Discard; DriverManager(wait 109.5ms, stop)"""
    assert simulate(driver, tmp_path, graph, "pad.count") == ["100"]


@pytest.mark.parametrize(
    ("arguments", "ecn", "signals"),
    [
        ("", 0, {"codel"}),
        ("", 2, {"marks"}),
        ("ECN false", 2, {"codel"}),
        ("DISCIPLINE red", 0, {"red"}),
        ("DISCIPLINE droptail", 2, {"overflow"}),
    ],
)
def test_how_the_queue_answers_overload(driver, tmp_path, arguments, ecn, signals):
    count = 8000 if signals == {"overflow"} else 2000
    write_pcap(tmp_path / "in.pcap", frames([ip_packet(1000, ecn=ecn)] * count, gap=0.00097))
    details, marks, limit = simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap, TIMING true) -> t :: Tee -> q :: TFCQueue({arguments})
            -> SlotScheduler(8Mbps) -> {DUMP};
            t[1] -> Queue(10000) -> SlotScheduler(4Mbps) -> ToDump(copy.pcap, ENCAP IP);
            DriverManager(wait 9s, stop)""",
        *("q.drop_details", "q.marks", "q.limit"),
    )
    assert limit == "100000"
    assert set(drop_counts(details)) | ({"marks"} if int(marks) else set()) == signals
    marked = Counter(frame.data for frame in read_pcap(tmp_path / "out.pcap"))[
        ip_packet(1000, ecn=3)
    ]
    assert marked == int(marks)
    assert {frame.data for frame in read_pcap(tmp_path / "copy.pcap")} == {ip_packet(1000, ecn=ecn)}


def test_a_ping_overtakes_a_flood(driver, tmp_path):
    packets = [ip_packet(84, i, port=7) if i % 100 == 50 else ip_packet(1500) for i in range(4000)]
    write_pcap(tmp_path / "in.pcap", frames(packets, gap=0.0005))
    simulate(
        driver,
        tmp_path,
        f"""FromDump(in.pcap, TIMING true) -> TFCQueue -> TFCPad(1338) -> SlotScheduler(10Mbps)
            -> TFCUnpad -> {DUMP}; DriverManager(wait 3s, stop)""",
    )
    arrivals = [frame.time - 1e9 for frame in read_pcap(tmp_path / "out.pcap") if frame.size == 84]
    delays = [at - (50 + 100 * i) * 0.0005 for i, at in enumerate(arrivals)]
    assert len(delays) == 40
    assert max(delays) < 0.004


def test_schedulers_are_staggered_and_a_new_rate_waits_for_the_second(driver, tmp_path):
    limit, *_ = simulate(
        driver,
        tmp_path,
        f"""Idle -> q :: TFCQueue -> TFCPad(1000) -> s :: SlotScheduler(8Mbps) -> out :: {DUMP};
            Idle -> TFCPad(500) -> SlotScheduler(4Mbps) -> out;
            DriverManager(wait 0.3s, write s.rate 16Mbps, wait 1.7093s, stop)""",
        "q.limit",
    )
    wan = read_pcap(tmp_path / "out.pcap")
    assert [frame.size for frame in wan[:4]] == [1000, 500, 1000, 500]
    assert round(wan[1].time - wan[0].time, 6) == 0.0005
    seconds = Counter(int(f.time - wan[0].time + 1e-5) for f in wan if f.size == 1000)
    assert (seconds, limit) == ({0: 1000, 1: 1999}, "200000")


def wait_for_cells(handlers):
    before = int(handlers.read("s.count"))
    wait_for(lambda: int(handlers.read("s.count")) > before + 5, "more cells")


def test_a_stall_is_counted_and_followed_by_no_burst(driver, tmp_path):
    graph = f"{PRELUDE} Idle -> TFCPad(1000) -> s :: SlotScheduler(800kbps, SLOT 10ms) -> {DUMP}"
    with router(driver, tmp_path, "r", "-e", graph) as handlers:
        wait_for_cells(handlers)
        at_the_start = int(handlers.read("s.missed_slots"))
        stall(handlers.server_pid(), 0.3)
        wait_for_cells(handlers)
        missed = int(handlers.read("s.missed_slots")) - at_the_start
        wait_for_cells(handlers)  # so that the dump has a gap for each slot that was counted
    gaps = [round((b.time - a.time) * 100) for a, b in pairwise(read_pcap(tmp_path / "out.pcap"))]
    assert min(gaps) == 1
    assert max(gaps) > 28
    assert 28 <= missed <= sum(gaps) - len(gaps)
