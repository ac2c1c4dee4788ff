"""Whole paths in simulated time: the rule, rekeying, and what a bad WAN does."""

import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from lab.capture import read_pcap, write_pcap
from lab.loopback import udp_packet
from support.decoders import logged_keys, scapy_open, tshark_open
from support.graphs import (
    ROOT,
    attempt,
    drop_counts,
    frames,
    ip_packet,
    simulate,
    write_keys,
)
from support.pairs import lan_traffic, observed, pair
from support.peer import Sa


def test_the_wan_is_the_same_whatever_the_lans_do(driver, tmp_path):
    write_keys(tmp_path)
    views, carried = [], []
    for at_a, at_b in (
        ("idle", "idle"),
        ("bursty", "idle"),
        ("flooded", "bursty"),
        ("flooded",) * 2,
    ):
        write_pcap(tmp_path / "a.pcap", lan_traffic(at_a, 1))
        write_pcap(tmp_path / "b.pcap", lan_traffic(at_b, 2))
        carried += map(int, simulate(driver, tmp_path, pair("wait 7s"), "b/unpad.data_bytes"))
        views.append([observed(tmp_path / f"{site}-wan.pcap") for site in "ab"])
    assert all(view == views[0] for view in views[1:])
    for direction in views[0]:
        assert {size for _, size, *_ in direction} == {1400}
        assert len({spi for *_, spi, _ in direction}) >= 5  # handshakes, and four SAs
    assert carried[0] == 0 and 200_000 < carried[1] < 500_000 and carried[2] > 3_000_000


@pytest.mark.parametrize("extra", ["REKEY 1s, PACKET_SIZE 256", "REKEY_CELLS 1000"])
def test_rekeying_loses_nothing_and_no_packet_spans_two_sas(driver, tmp_path, extra):
    write_keys(tmp_path)
    packets = [ip_packet(9000 - i if i > 1 else 40, i) for i in range(250)]
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", frames(packets, gap=0.03))
    handshakes, *drops = simulate(
        driver,
        tmp_path,
        pair("wait 9s", extra=extra),
        "a/esp.handshakes",
        "a/unpad.drops",
        "b/unpad.drops",
    )
    assert int(handshakes) >= 4
    assert drops == ["0", "0"]  # a fragment at the end of an SA would count as incomplete
    for site in "ab":
        assert [frame.data for frame in read_pcap(tmp_path / f"{site}-lan.pcap")] == packets


def test_the_peers_limit_binds_the_rate(driver, tmp_path):
    write_keys(tmp_path)
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", [])
    simulate(driver, tmp_path, pair("wait 3s", extra="MAX_RECEIVE_RATE 1120kbps"))
    times = [frame.time - 1e9 for frame in read_pcap(tmp_path / "a-wan.pcap")]
    assert sum(1 <= at < 3 for at in times) == 200


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), data=st.integers(1, 1500), jitter=st.integers(0, 15))
def test_any_loss_duplication_and_reordering(driver, tmp_path, seed, data, jitter):
    rng = random.Random(seed)
    packets = [ip_packet(rng.randint(28, min(9000, 30 + 6 * data)), i) for i in range(40)]
    stream, starts = b"".join(packets), [sum(map(len, packets[:i])) for i in range(41)]
    sa, arrivals, lost = Sa(256, rng.randbytes(36)), [], set()
    for index, at in enumerate(range(0, len(stream), data)):
        offset = next(start for start in starts if start >= at) - at
        cell = sa.seal(struct.pack("!I", offset) + stream[at : at + data].ljust(data, b"\0"))
        copies = rng.choices((0, 1, 2), (1, 20, 4))[0]
        lost |= set() if copies else {index}
        arrivals += [(1 + (index + rng.uniform(0, jitter)) / 1000, cell) for _ in range(copies)]
    write_pcap(tmp_path / "in.pcap", [udp_packet(cell, at) for at, cell in sorted(arrivals)])

    simulate(
        driver,
        tmp_path,
        f"""Idle -> [0]esp :: SurelinkESP[0] -> Discard;
            wan :: FromDump(in.pcap, TIMING true, ACTIVE false) -> Strip(28) -> [1]esp[1]
              -> TFCUnpad -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0);
            DriverManager(write esp.install_in 256 {sa.material.hex()}, write wan.active true,
                          wait 10s, stop)""",
    )
    untouched = [
        packet
        for packet, start in zip(packets, starts, strict=False)
        if lost.isdisjoint(range(start // data, (start + len(packet) - 1) // data + 1))
    ]
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == untouched


def test_nothing_leaves_without_a_key(driver, tmp_path):
    write_pcap(tmp_path / "in.pcap", frames([ip_packet(100)] * 3))
    graph = """FromDump(in.pcap) -> [0]esp :: SurelinkESP[0] -> out :: Counter -> Discard;
               Idle -> [1]esp[1] -> Discard; DriverManager(wait 1s, stop)"""
    count, details = simulate(driver, tmp_path, graph, "out.count", "esp.drop_details")
    assert (count, drop_counts(details)) == ("0", {"no_key": 3})


def test_the_pcap_to_pcap_graph(driver, tmp_path):
    packets = [ip_packet(size, 7, version) for size, version in ((30, 4), (1500, 6), (9000, 4))]
    ethernet = [
        Ether(bytes(12) + (b"\x08\x00" if p[0] == 0x45 else b"\x86\xdd") + p.ljust(46, b"\0"))
        for p in packets
    ]
    for frame in ethernet:
        frame.time = 1
    wrpcap(str(tmp_path / "lan.pcap"), ethernet)
    result = attempt(
        driver, tmp_path, "--simtime", ROOT / "configs/pcap-to-pcap.click", "IN=lan.pcap"
    )
    assert (result.returncode, result.stderr) == (0, "")
    delivered = [frame.data for frame in read_pcap(tmp_path / "out.pcap")]
    assert sorted(delivered, key=len) == packets  # they are of two flows, which take turns

    wan, keys = read_pcap(tmp_path / "wan.pcap"), logged_keys(tmp_path / "keys.txt")
    assert {frame.size for frame in wan} == {1400}
    opened = [scapy_open(frame.udp_payload, keys) for frame in wan[:20]]
    assert b"".join(delivered) in b"".join(payload[4:] for _, payload in opened)
    by_tshark = tshark_open(tmp_path / "wan.pcap", tmp_path / "keys.txt", tmp_path)
    assert by_tshark[:20] == [(True, payload + b"\x00\x90") for _, payload in opened]
