"""The stock elements, and the parsing of their arguments."""

import struct
from pathlib import Path

import pytest

from driver_harness import (  # noqa: F401
    ETHERNET,
    LINUX_COOKED,
    RAW_IP,
    failure,
    output,
    read_pcap,
    run,
    scratch_folder,
    values,
    write_pcap,
)

IN, OUT = Path("in.pcap"), Path("out.pcap")
IPV4 = bytes.fromhex("45000014 00000000 40110000 01000001 02000002")
IPV6 = bytes.fromhex("60000000 00003b40") + bytes(32)
RECORDS = [(10**9 + 1000, IPV4), (3 * 10**9 + 5000, IPV6), (4 * 10**9, IPV4 + b"tail")]


def packets(path):
    return [packet for _, packet in read_pcap(path)]


@pytest.mark.parametrize(
    ("arguments", "capacity"),
    [
        ("", 1000),
        ("5,", 5),
        (", CAPACITY 5", 5),
        ("3, CAPACITY x, CAPACITY /* c */ 6", 6),
        ("0x1F", 31),
        ("010", 8),
        ("0b11", 3),
        ("+1_0", 10),
    ],
)
def test_good_arguments(driver, arguments, capacity):
    graph = f"Idle -> q :: Queue({arguments}) -> Idle"
    assert values(driver, graph, "q.capacity") == [str(capacity)]


@pytest.mark.parametrize(
    ("element", "complaint"),
    [
        ("Queue(5, 6)", "too many arguments"),
        ("Queue(CAPACITY 5, 6)", "too many arguments"),
        ("Queue(CAPACITY 5, , )", "too many arguments"),
        ("Queue(5, CAPACITY)", "too many arguments"),
        ("Queue(SIZE 5)", "SIZE: unknown argument"),
        ("Queue(-1)", "CAPACITY: invalid number"),
        ('Queue("5")', "CAPACITY: invalid number"),
        ("Queue(4294967296)", "out of range"),
        ("Strip", "LENGTH: required argument missing"),
        ("Unqueue(ACTIVE TRUE)", "ACTIVE: parse error"),
        ("ToDump(FILENAME a b)", "FILENAME: parse error"),
        ("ToDump(absent/out.pcap)", "No such file"),
        ("Switch(1)", "output must be < 1"),
        ("Tee(2)", "outputs"),
        ("BandwidthShaper(fast)", "RATE: parse error"),
        ("BandwidthShaper(-1Mbps)", "RATE: parse error"),
        ("RED(5, 4, 0.1)", "MIN_THRESH"),
        ("RED(5, 50, 1.5)", "MAX_P"),
        ("RED(5, 50, 0.1, STABILITY 17)", "STABILITY"),
        ("RED(5, 50, 0.1)", "no nearby Queues"),
    ],
)
def test_bad_arguments(driver, element, complaint):
    message = failure(driver, "-q", "-e", f"Idle -> {element} -> Idle")
    assert message.startswith("config:1: While ")
    assert complaint in message


def test_a_full_queue_sheds_to_its_second_output(driver):
    graph = "InfiniteSource(LIMIT 9, BURST 9) -> q :: Queue(4) -> Idle; q[1] -> d :: Discard"
    handlers = ["q.length", "q.highwater_length", "q.drops", "d.count"]
    assert values(driver, graph, *handlers) == ["4", "4", "5", "5"]


def test_a_source_waits_for_room_in_its_queue(driver):
    graph = """s :: InfiniteSource -> Null -> q :: Queue(4)
               -> Unqueue(LIMIT 10, BURST -1) -> c :: Counter -> Discard"""
    handlers = ["s.count", "q.drops", "c.count", "c.byte_count"]
    assert values(driver, graph, *handlers) == ["14", "0", "10", "690"]


@pytest.mark.parametrize(
    "sink", ["u :: Unqueue(ACTIVE false) -> Idle", "u :: Discard(ACTIVE false)"]
)
def test_pullers_start_when_told(driver, sink):
    graph = f"""InfiniteSource(LIMIT 3) -> Queue -> {sink};
                Script(wait 1, print u.count, write u.active true)"""
    assert values(driver, graph, "u.count") == ["0", "3"]


@pytest.mark.parametrize("rate", ["80Mbps", "10MBps", "0.08 Gb/s", "80000kbaud"])
def test_bandwidth_shaper(driver, rate):
    graph = f"""InfiniteSource(LENGTH 1000, LIMIT 5, STOP true) -> BandwidthShaper({rate})
                -> ToDump({OUT})"""
    output(driver, "--simtime", "-e", graph)
    times = [time for time, _ in read_pcap(OUT)]
    assert [round((time - times[0]) / 10_000) for time in times] == [0, 10, 20, 30, 40]


@pytest.mark.parametrize(
    ("arguments", "length"), [("10, 10, 0, GENTLE false", "11"), ("100, 200, 1", "50")]
)
def test_red_drops_above_its_threshold(driver, arguments, length):
    graph = f"""InfiniteSource(LIMIT 50) -> r :: RED({arguments}, STABILITY 0)
                -> Null -> q :: Queue -> Unqueue(ACTIVE false) -> Queue -> Idle;
                r[1] -> d :: Discard"""
    dropped = str(50 - int(length))
    handlers = ["r.queues", "q.length", "r.drops", "d.count"]
    assert values(driver, graph, *handlers) == ["q", length, dropped, dropped]


@pytest.mark.parametrize(
    ("arguments", "chance"),
    [("20, 60, 0.2", 0.1), ("0, 32, 0", 0.25), ("0, 32, 0, GENTLE false", 1), ("40, 60, 1", 0)],
)
def test_red_drops_by_chance_between_its_thresholds(driver, arguments, chance):
    graph = f"""InfiniteSource(LIMIT 40) -> q :: Queue -> Idle;
                InfiniteSource(LIMIT 20000) -> r :: RED({arguments}, QUEUES q) -> Discard"""
    (drops,) = values(driver, graph, "r.drops")
    # The gaps between drops are spread evenly from 1 to 1 / chance.
    assert int(drops) == pytest.approx(20000 * 2 * chance / (1 + chance), rel=0.15)


def test_red_in_a_pull_path_watches_the_queue_before_it(driver):
    graph = """InfiniteSource(LIMIT 30, BURST 30) -> q :: Queue
               -> r :: RED(10, 10, 0, STABILITY 0, GENTLE false) -> d :: Discard"""
    assert values(driver, graph, "r.queues", "r.drops", "d.count") == ["q", "19", "11"]


def test_switch(driver):
    graph = """s :: InfiniteSource(LIMIT 2) -> w :: Switch(1) => a :: Discard, b :: Discard;
        Script(wait 1, write w.switch 0, write s.limit 5,
               wait 1, write w.switch 7, write s.reset)"""
    assert values(driver, graph, "a.count", "b.count", "w.switch") == ["3", "2", "-1"]


def test_tee_branches_do_not_see_each_others_changes(driver):
    graph = """InfiniteSource(abc, 2, LENGTH 5, STOP true) -> t :: Tee;
        t[0] -> Strip(1) -> UDPIPEncap(1.0.0.1, 1, 2.0.0.2, 2, CHECKSUM true) -> ToDump(a.pcap);
        t[1] -> UDPIPEncap(1.0.0.1, 1, 2.0.0.2, 2) -> UDPIPEncap(1.0.0.1, 1, 2.0.0.2, 2)
             -> Strip(48) -> ToDump(b.pcap);
        t[2] -> Strip(9) -> ToDump(c.pcap)"""
    output(driver, "-e", graph)
    assert packets(Path("a.pcap")) == [
        bytes.fromhex(f"45000020 {changing} 01000001 02000002 0001 0002 000c 390b") + b"bcab"
        for changing in ["0000 0000 fa11 bdca", "0001 0000 fa11 bdc9"]
    ]
    assert packets(Path("b.pcap")) == [bytes.fromhex("0001 0002 000d 0000") + b"abcab"] * 2
    assert packets(Path("c.pcap")) == [b""] * 2


@pytest.mark.parametrize(("nano", "order"), [(True, "<"), (False, "<"), (True, ">"), (False, ">")])
@pytest.mark.parametrize("between", ["Null", "Unqueue", "Queue"])
def test_pcap_files_pass_through(driver, nano, order, between):
    write_pcap(IN, RECORDS, RAW_IP, nano, order)
    output(driver, "-e", f"FromDump({IN}, STOP true) -> {between} -> ToDump({OUT}, ENCAP IP)")
    assert read_pcap(OUT) == RECORDS


def test_to_dump_format(driver):
    write_pcap(IN, [(10**9 + 1999, b"abcdef")])
    graph = f"""FromDump({IN}, STOP true)
        -> ToDump({OUT}, SNAPLEN 4, ENCAP SLL, NANO false, UNBUFFERED true) -> Discard"""
    output(driver, "-e", graph)
    record = struct.pack("=IIII", 1, 1, 4, 6) + b"abcd"
    assert OUT.read_bytes() == struct.pack("=IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 4, 113) + record

    output(driver, "-e", f"FromDump({OUT}, STOP true) -> ToDump(again.pcap, NANO false)")
    assert Path("again.pcap").read_bytes()[24:] == record  # the original length survives


@pytest.mark.parametrize(("link", "addresses"), [(ETHERNET, 12), (LINUX_COOKED, 14)])
def test_force_ip(driver, link, addresses):
    def frame(ether_type, payload):
        return bytes(addresses) + bytes.fromhex(ether_type) + payload

    good = [frame("0800", IPV4), frame("86dd", IPV6)]
    bad = [frame("0806", IPV4), frame("0800", IPV4[:19]), frame("0800", bytes(20)), b"x"]
    write_pcap(IN, [(1, packet) for packet in bad + good], link)
    graph = f"FromDump({IN}, FORCE_IP true, STOP true) => ToDump({OUT}), ToDump(rest.pcap)"
    output(driver, "-e", graph)
    assert (packets(OUT), packets(Path("rest.pcap"))) == (good, bad)


def test_raw_ip_files_are_always_checked(driver):
    write_pcap(IN, [(1, bytes(20)), (1, IPV4)], RAW_IP)
    assert values(driver, f"f :: FromDump({IN}) -> Discard", "f.count", "f.encap") == ["1", "IP"]


@pytest.mark.parametrize("between", ["Null", "Unqueue"])
def test_timing(driver, between):
    write_pcap(IN, RECORDS, RAW_IP)
    graph = f"""FromDump({IN}, TIMING true) -> {between} -> d :: Discard;
                Script(wait 1.9, print d.count, wait 0.2, print d.count)"""
    assert values(driver, graph, "d.count") == ["1", "2", "3"]


def test_end_call_starts_the_next_file(driver):
    write_pcap(IN, RECORDS, RAW_IP)
    graph = f"""d :: Discard; FromDump({IN}, END_CALL next.active true) -> d;
                next :: FromDump({IN}, ACTIVE false) -> d"""
    assert values(driver, graph, "d.count", "next.count") == ["6", "3"]


@pytest.mark.parametrize("cut", [1, 24, 30])
def test_a_truncated_file_ends_at_its_last_whole_record(driver, cut):
    write_pcap(IN, RECORDS, RAW_IP)
    IN.write_bytes(IN.read_bytes()[:-cut])
    assert values(driver, f"f :: FromDump({IN}) -> Discard", "f.count") == ["2"]


def test_an_oversized_record_ends_the_file(driver):
    write_pcap(IN, [(1, bytes(65535)), (1, bytes(65536)), (1, b"x")])
    result = run(driver, "-h", "f.count", "-e", f"f :: FromDump({IN}, STOP true) -> Discard")
    assert (result.returncode, result.stdout) == (0, "1\n")
    assert "bad packet header" in result.stderr


@pytest.mark.parametrize("contents", [b"short", bytes(100)])
def test_other_files_are_refused(driver, contents):
    IN.write_bytes(contents)
    assert "not a tcpdump file" in failure(driver, "-e", f"FromDump({IN}) -> Discard")


@pytest.mark.parametrize(
    ("graph", "printed"),
    [
        ("DriverManager; Script(wait 1, print 1, stop, print 2)", "1"),
        (
            "DriverManager(pause 2, print 3); Script(print 1, stop); Script(wait 1, print 2, stop)",
            "1 2 3",
        ),
        (
            """DriverManager(wait 9, print 1, wait 9, print 3);
               Script(stop); Script(wait 1, print 2)""",
            "1 2 3",
        ),
        ("DriverManager(wait, print 1, pause, print 2); Script(write stop 2)", "1 2"),
        ("DriverManager(print 1, stop, print 2)", "1"),
        ("s :: Script(pause 2, print 2, stop); Script(write s.step, print 1, write s.step)", "1 2"),
        ("DriverManager(print absent.count, write absent, print 1)", "1"),
    ],
)
def test_scripts(driver, graph, printed):
    assert output(driver, "--simtime", "-e", graph).split() == printed.split()


def test_read_reports_on_standard_error(driver):
    result = run(driver, "-e", "m :: DriverManager(read m.class)")
    assert (result.stdout, result.stderr) == ("", "m.class:\nDriverManager\n")


def test_one_manager_at_most(driver):
    assert "more than one" in failure(driver, "-e", "DriverManager; DriverManager")
