"""FlowCompress and FlowExpand, in simulated time."""

import ctypes
import ctypes.util
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrHopByHop

from lab.capture import Frame, read_pcap, write_pcap
from support.graphs import ROOT, drop_counts, frames, simulate, write_keys
from support.pairs import observed, pair

PROSE = b" ".join((ROOT / "docs/threats.md").read_bytes().split())
THROUGH = """FromDump(in.pcap, TIMING true) -> c :: FlowCompress({}) -> ToDump(mid.pcap, ENCAP IP,
    SNAPLEN 0) -> e :: FlowExpand -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0);
    DriverManager(wait {}s, stop)"""


def udp(payload, port=1, version=4):
    ip = IP(src="10.1.0.2", dst="10.2.0.2") if version == 4 else IPv6(src="fd::1", dst="fd::2")
    return bytes(ip / UDP(sport=port, dport=9) / payload)


def through(driver, folder, packets, *handlers, arguments="always", gap=0.001):
    write_pcap(folder / "in.pcap", frames(packets, gap))
    values = simulate(driver, folder, THROUGH.format(arguments, len(packets) * gap + 1), *handlers)
    mid, out = ([f.data for f in read_pcap(folder / name)] for name in ("mid.pcap", "out.pcap"))
    return mid, out, values


def test_others_can_read_the_format(driver, tmp_path):
    packet = bytes(IP(src="10.1.0.2", dst="10.2.0.2", tos=2, ttl=9) / TCP() / PROSE[:1400])
    (wrapper,), out, _ = through(driver, tmp_path, [packet])
    outer = IP(wrapper)
    assert (outer.proto, outer.ttl, outer.tos, outer.len) == (253, 0, 2, len(wrapper))
    del outer.chksum
    assert bytes(outer) == wrapper and out == [packet]
    assert wrapper[20:28] == struct.pack("!BBH", 6, 9, 1440) + packet[20:24]
    lz4, rest = ctypes.CDLL(ctypes.util.find_library("lz4")), ctypes.create_string_buffer(1416)
    assert lz4.LZ4_decompress_safe(wrapper[28:], rest, len(wrapper) - 28, 1416) == 1416
    assert rest.raw == packet[24:]


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_any_packet_comes_back_and_none_grows(driver, tmp_path, seed):
    rng = random.Random(seed)
    payloads = [
        rng.choice((PROSE * 2, bytes(9000), rng.randbytes(9000)))[
            : rng.choice((0, 71, 72, 999, 8952))
        ]
        for _ in range(20)
    ]
    packets = [udp(payload, version=rng.choice((4, 6))) for payload in payloads]
    untouched = [
        udp(bytes(71)),
        bytes(IP(flags="MF") / UDP() / bytes(500)),
        bytes(IP(chksum=1) / UDP() / bytes(500)),
        bytes(IPv6(src="fd::1", dst="fd::2") / IPv6ExtHdrHopByHop() / UDP() / bytes(500)),
    ]
    packets += [bytes(IP(proto=253) / bytes(500)), udp(bytes(72)), *untouched]
    mid, out, _ = through(driver, tmp_path, packets)
    assert out == packets and mid[-4:] == untouched and len(mid[-5]) < 100
    assert all(len(wrapper) <= len(packet) for wrapper, packet in zip(mid, packets, strict=True))


def test_a_wrapper_cannot_come_from_the_lan_nor_expand_beyond_its_word(driver, tmp_path):
    (wrapper,), _, _ = through(driver, tmp_path, [udp(bytes(8000))])
    mid, _, (drops,) = through(driver, tmp_path, [wrapper], "c.drop_details")
    assert (mid, drop_counts(drops)) == ([], {"forged": 1})

    bad = [wrapper[:22] + struct.pack("!H", n) + wrapper[24:] for n in (0, 8027, 8029, 9001, 65535)]
    bad += [
        bytes(IP(proto=253, ttl=0) / body) for body in (b"", b"\6\1\1\0port", b"\6\1\1\0port\xff")
    ]
    marked = IP(wrapper)
    marked.tos, marked.chksum = 3, None
    write_pcap(tmp_path / "in.pcap", frames([*bad, bytes(marked)]))
    graph = "FromDump(in.pcap) -> e :: FlowExpand -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0);"
    (drops,) = simulate(driver, tmp_path, graph + "DriverManager(wait 1s, stop)", "e.drop_details")
    assert drop_counts(drops) == {"bad_compression": len(bad)}
    assert [IP(frame.data).tos for frame in read_pcap(tmp_path / "out.pcap")] == [3]


def test_a_flow_that_gains_nothing_is_sampled_ever_more_rarely(driver, tmp_path):
    noise, text = udp(random.Random(1).randbytes(500), port=2), udp(PROSE[:1400])
    # Each flow has ten packets a second. The first turns to text after 25 s.
    packets = [p for n in range(600) for p in (noise if n < 250 else udp(PROSE[:1400], 2), text)]
    counts = ("c.attempts", "c.compressed")
    _, out, values = through(driver, tmp_path, packets, *counts, arguments="flow", gap=0.0501)
    assert out == packets
    # Samples of two packets at 0, 2.2, 6.4 and 14.6 s; the next, at 30.8 s, finds text.
    attempts, compressed = map(int, values)
    assert (attempts - compressed, compressed) == (8, 600 + 600 - 308)
    # With one entry for all, the text pays for the noise.
    for arguments in ("tunnel", "flow, FLOWS 0"):
        _, _, values = through(driver, tmp_path, packets, *counts, arguments=arguments, gap=0.0501)
        assert values == ["1200", "950"]


def test_a_compressed_packet_takes_its_flows_path(driver, tmp_path):
    packets = [udp(data, port) for port in range(50) for data in (b"", PROSE[:1400])]
    write_pcap(tmp_path / "in.pcap", frames(packets))
    graph = "FromDump(in.pcap) -> FlowCompress -> s :: ConsistentHashSplit;" + "".join(
        f"s[{n}] -> FlowExpand -> ToDump({n}.pcap, ENCAP IP);" for n in range(3)
    )
    simulate(driver, tmp_path, graph + "DriverManager(wait 1s, stop)")
    for n in range(3):
        ports = [IP(frame.data).sport for frame in read_pcap(tmp_path / f"{n}.pcap")]
        assert ports and ports[::2] == ports[1::2]


def test_more_text_gets_through_and_the_wan_is_the_same(driver, tmp_path):
    write_keys(tmp_path)
    packets = [udp(PROSE[n * 97 % 5000 :][:1400]) for n in range(50)] * 40
    write_pcap(tmp_path / "a.pcap", [Frame(1 + n / 600, p, len(p)) for n, p in enumerate(packets)])
    write_pcap(tmp_path / "b.pcap", [])
    views, carried = [], []
    for stage in ("-> Null", "-> FlowCompress"):
        graph = pair("wait 3s", extra="CONGESTION delay, MIN_RATE 1Mbps, PROBES 2%, REKEY 2s")
        simulate(driver, tmp_path, graph.replace("TIMING true)", f"TIMING true) {stage}"))
        views.append([observed(tmp_path / f"{site}-wan.pcap") for site in "ab"])
        carried.append([frame.data for frame in read_pcap(tmp_path / "b-lan.pcap")])
    assert views[0] == views[1] and set(carried[1]) == set(packets)
    assert len(carried[1]) / len(carried[0]) == pytest.approx(1.2, abs=0.12)
