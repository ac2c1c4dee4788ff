"""PathDisperse, PathGather and the scrambler, in simulated time."""

import hashlib
import re
from itertools import pairwise

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from lab import observer
from lab.capture import read_pcap, write_pcap
from support.graphs import drop_counts, frames, ip_packet, simulate, write_keys
from support.multipath import sites
from support.pairs import lan_traffic, observed

KNOWN = b"Content-Type: application/x-www-form-urlencoded; charset=UTF-8;  "
SECRET = b"and this is what nobody was meant to read"


def dispersed(arguments="split", paths=2, **options):
    graph = sites(paths, **options).replace("SurelinkPath", "SurelinkDispersedPath")
    graph = re.sub(
        r"(\w+) :: ConsistentHashSplit", rf"TFCQueue -> \1 :: PathDisperse({arguments})", graph
    )
    scheme = arguments.partition(",")[0]
    return re.sub(r"(\w+_lan) :: ", rf"\1 :: PathGather({scheme}) -> ", graph)


@pytest.fixture
def folder(tmp_path):
    write_keys(tmp_path)
    write_pcap(tmp_path / "b.pcap", [])
    return tmp_path


def offer(folder, packets, gap):
    """From 1 s on, when the paths are up; the first packet only marks the start."""
    timed = frames([ip_packet(20)] * round(1 / gap) + packets, gap)
    write_pcap(folder / "a.pcap", timed[:1] + timed[-len(packets) :])


def received(folder):
    return [frame.data for frame in read_pcap(folder / "b-lan.pcap")]


def shares_on(folder, path):
    cells = [frame.udp_payload for frame in read_pcap(folder / f"a{path}.pcap")]
    return observer.shares(cells, folder / "keys")


@pytest.mark.parametrize("scheme", ["split", "scramble"])
def test_all_comes_through_and_one_path_reveals_only_what_is_scrambled(driver, folder, scheme):
    texts = [ip_packet(1000 + 2 * n)[: 700 + n] + KNOWN + SECRET for n in range(10)]
    packets = [text.ljust(1000 + 2 * n, b".") for n, text in enumerate(texts)]
    packets += [ip_packet(size, version=4 if size < 40 else 6) for size in (20, 21, 40, 8999, 9000)]
    offer(folder, packets, 0.05)
    graph = dispersed(f"{scheme}, TRUSTED 0", extra="KEYLOG keys", congestion="off")
    simulate(driver, folder, graph + "DriverManager(wait 3s, stop)")
    assert received(folder) == packets
    read = [share + observer.read_with(KNOWN, share) for share in shares_on(folder, 1)[:10]]
    assert [SECRET in text for text in read] == [scheme == "scramble"] * 10


def test_split_is_the_published_transform_and_a_slow_path_gets_32_bytes(driver, folder):
    packets = [ip_packet(size) for size in (20, 1500)]
    graph = dispersed(extra="KEYLOG keys", congestion="off").replace("RATE 2Mbps", "RATE 20kbps", 1)
    write_pcap(folder / "a.pcap", frames([ip_packet(20), *packets], gap=5))
    simulate(driver, folder, graph + "DriverManager(wait 14s, stop)")
    slow, fast = shares_on(folder, 0), shares_on(folder, 1)
    assert [len(share) for share in slow] == [32, 32]
    for packet, *shares in zip(packets, slow, fast, strict=True):
        package = b"".join(shares)
        digest = hashlib.sha256(package[:-32]).digest()
        key = bytes(a ^ b for a, b in zip(package[-32:], digest, strict=True))
        cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16)))
        assert cipher.decryptor().update(package[:-32]) == packet + bytes(16)


def test_each_paths_trace_is_as_without_dispersion(driver, folder):
    link = "Queue(20) -> SlotScheduler(1500kbps, SLOT 500us)"
    views = []
    for graph, kind in (
        (sites, "idle"),
        (dispersed, "idle"),
        (dispersed, "flooded"),
        (dispersed, "bursty"),
    ):
        write_pcap(folder / "a.pcap", lan_traffic(kind, 1))
        # Slots are staggered in the order in which Click starts the schedulers, which any change
        # to a graph can shift. With no links between and fixed rates, only that offset differs.
        simulate(driver, folder, graph(congestion="off") + "DriverManager(wait 3s, stop)")
        cells = [[row for row in observed(folder / f"a{n}.pcap") if row[3]] for n in range(2)]
        fixed = [
            [(round((b[0] - a[0]) * 1000), *a[1:3]) for a, b in pairwise(c[:301])] for c in cells
        ]
        simulate(driver, folder, graph(link=link) + "DriverManager(wait 5s, stop)")
        views.append((fixed, [observed(folder / f"{x}{n}.pcap") for x in "ab" for n in range(2)]))
    assert views[1] == views[2] == views[3]
    assert views[0][0] == views[1][0]


@pytest.mark.parametrize(
    ("arguments", "cut", "state"),
    [
        ("split", "0", "dispersing"),
        ("split", "01", "too_few_paths"),
        ("split, MIN_PATHS 3", "2", "too_few_paths"),
        ("split, TRUSTED 1", "1", "no_trusted_path"),
        ("scramble, TRUSTED '0 1'", "1", "dispersing"),
    ],
)
def test_it_goes_on_while_enough_paths_work_and_otherwise_sends_nothing(
    driver, folder, arguments, cut, state
):
    packets = [ip_packet(500, n) for n in range(300)]
    offer(folder, packets, 0.01)
    script = "".join(f"write a{n}_link.switch -1, " for n in cut)
    graph = dispersed(arguments, paths=3, congestion="off")
    graph += f"DriverManager(wait 2s, {script} wait 3s, stop)"
    found, sent = simulate(driver, folder, graph, "a_split.state", "a_split.count")
    arrived = received(folder)
    assert found == state and arrived[:95] == packets[:95]
    if state == "dispersing":
        assert arrived[-160:] == packets[-160:]
    else:
        assert len(arrived) <= 100 and int(sent) < 135


def test_a_lost_or_wrong_share_costs_its_packet_only(driver, folder):
    packets = [ip_packet(300, n) for n in range(6)]
    write_pcap(folder / "a.pcap", frames(packets))
    graph = "FromDump(a.pcap) -> TFCQueue -> d :: PathDisperse;" + "".join(
        f"d[{n}] -> SlotScheduler(1Mbps) -> ToDump({n}.pcap, ENCAP IP, SNAPLEN 0);"
        for n in range(2)
    )
    simulate(driver, folder, graph + "DriverManager(wait 1s, stop)")
    early, late = ([frame.data for frame in read_pcap(folder / f"{n}.pcap")] for n in range(2))
    late[1] = late[1][:-1] + bytes([late[1][-1] ^ 1])
    late[2] = late[2][:20] + late[3][20:]
    del late[4]
    write_pcap(folder / "a.pcap", frames([*early, ip_packet(99), *late], gap=0.1))
    graph = "FromDump(a.pcap, TIMING true) -> g :: PathGather -> ToDump(b-lan.pcap, ENCAP IP);"
    drops, waiting = simulate(
        driver, folder, graph + "DriverManager(wait 7s, stop)", "g.drop_details", "g.waiting"
    )
    assert received(folder) == [packets[0], packets[3], packets[5]] and waiting == "0"
    assert drop_counts(drops) == {"bad_share": 2, "incomplete": 1, "not_dispersed": 1}


def test_the_plain_elements_push_and_pull(driver, folder):
    packets = [ip_packet(size, size) for size in (20, 64, 65, 1280)]
    write_pcap(folder / "a.pcap", frames(packets))
    graph = """FromDump(a.pcap) -> XorScramble(a.key) -> ToDump(mid.pcap, ENCAP IP) -> Queue
        -> XorDescramble(a.key) -> SlotScheduler(1Mbps) -> ToDump(b-lan.pcap, ENCAP IP);"""
    simulate(driver, folder, graph + "DriverManager(wait 1s, stop)")
    assert received(folder) == packets
    scrambled = [frame.data for frame in read_pcap(folder / "mid.pcap")]
    assert list(map(len, scrambled)) == list(map(len, packets)) and not set(scrambled) & set(
        packets
    )
