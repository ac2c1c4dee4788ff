"""ConsistentHashSplit and SurelinkRelay with stock neighbours, and scapy's packets."""

import pytest
from scapy.layers.inet import IP, TCP, UDP, fragment
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    fragment6,
)
from scapy.layers.ipsec import AH

from lab.capture import read_pcap, write_pcap
from lab.loopback import router
from ppm.handlers import HandlerError
from support.decoders import logged_keys, scapy_open
from support.graphs import PRELUDE, drop_counts, frames, ip_packet, simulate, write_keys

V4, V6 = IP(src="10.1.0.2", dst="10.2.0.2"), IPv6(src="fd00:1::2", dst="fd00:2::2")


def split(driver, folder, packets, arguments="", outputs=8, script="wait 1s"):
    """The output of each packet."""
    packets = [bytes(packet) for packet in packets]
    write_pcap(folder / "in.pcap", frames(packets))
    graph = f"FromDump(in.pcap) -> s :: ConsistentHashSplit({arguments});" + "".join(
        f"s[{port}] -> ToDump({port}.pcap, ENCAP IP, SNAPLEN 0);" for port in range(outputs)
    )
    (counts,) = simulate(driver, folder, graph + f"DriverManager({script}, stop)", "s.counts")
    seen = [[frame.data for frame in read_pcap(folder / f"{port}.pcap")] for port in range(outputs)]
    assert counts.split() == [str(len(each)) for each in seen]
    assert sorted(packet for each in seen for packet in each) == sorted(packets)
    return [next(port for port in range(outputs) if packet in seen[port]) for packet in packets]


def test_a_flow_keeps_its_output_behind_any_headers(driver, tmp_path):
    heads = [
        V6,
        V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting() / IPv6ExtHdrDestOpt(),
        V6 / IPv6ExtHdrFragment(),  # the only fragment
        V6 / AH(nh=6, payloadlen=4, icv=bytes(12)),
        V4,
        IP(src="10.1.0.2", dst="10.2.0.2", options=b"\x01" * 8, tos=3, ttl=1),
    ]
    heads[3].nh = 51
    ports = range(1000, 1030)
    outputs = split(driver, tmp_path, [head / TCP(sport=port) for head in heads for port in ports])
    by_head = [outputs[i * len(ports) : (i + 1) * len(ports)] for i in range(len(heads))]
    assert by_head[1:4] == [by_head[0]] * 3 and by_head[5] == by_head[4]
    assert len(set(by_head[0])) > 5 and len(set(by_head[4])) > 5


def test_the_fragments_of_a_datagram_stay_together(driver, tmp_path):
    data = [UDP(sport=port) / bytes([port]) / bytes(range(250)) for port in range(10)]
    for pieces in (
        [piece for udp in data for piece in fragment(V4 / udp, 64)],
        [piece for udp in data for piece in fragment6(V6 / IPv6ExtHdrFragment() / udp, 128)],
    ):
        assert len(pieces) >= 30 and len(set(split(driver, tmp_path, pieces))) == 1


def test_weights_and_the_key_decide(driver, tmp_path):
    write_keys(tmp_path)
    packets = [ip_packet(40, port=port) for port in range(600)] + [ip_packet(9500)]
    first = split(driver, tmp_path, packets, "WEIGHTS 3 0 1, KEY_FILE a.key", 3)
    assert [first.count(port) for port in range(3)] == pytest.approx([450, 0, 150], rel=0.2)
    assert split(driver, tmp_path, packets, '"6 0 2", KEY_FILE a.key', 3) == first
    assert split(driver, tmp_path, packets, "3 0 1, KEY_FILE b.key", 3) != first


def test_weights_change_whole_or_not_at_all_and_outlast_a_swap(driver, tmp_path):
    graph = PRELUDE + "Idle -> s :: ConsistentHashSplit; s[0] -> Discard; s[1] -> Discard"
    with router(driver, tmp_path, "r", "-e", graph) as handlers:
        handlers.write("s.weights", "3 1\n")
        for bad in ("", "1", "1 2 3", "0 0", "5 -1", "5 nan", "5 inf", "5 1x"):
            with pytest.raises(HandlerError, match="weight"):
                handlers.write("s.weights", bad)
        handlers.write("hotconfig", graph)
        names = ("weights", "shares", "configured_weights", "paths")
        assert [handlers.read(f"s.{name}") for name in names] == [
            "3 1",
            "0.750000 0.250000",
            "1 1",
            "- -",
        ]


@pytest.mark.parametrize(
    ("layer", "own", "far"), [(IP, "10.9.0.1", "10.9.0.1"), (IPv6, "fd00:9::1", "[fd00:9::1]")]
)
def test_a_relay_makes_sound_datagrams_and_takes_only_its_own(driver, tmp_path, layer, own, far):
    others = [
        bytes(layer(dst=own) / UDP(dport=4501) / bytes(50)),
        bytes(layer(dst=own) / TCP(dport=4500)),
        bytes(V4 / UDP(dport=4500) / bytes(50)),
    ]
    inner = [ip_packet(100 + i, i) for i in range(4)]
    write_pcap(tmp_path / "in.pcap", frames(inner))
    write_pcap(
        tmp_path / "others.pcap",
        frames([*others, bytes(layer(dst=own) / UDP(sport=0, dport=4500))]),
    )
    graph = f"""r :: SurelinkRelay(10.9.0.1 fd00:9::1);
        FromDump(in.pcap) -> e :: SurelinkESP(SELF_KEYED true, ENDPOINT {far}:4500, KEYLOG keys)
            -> r -> ToDump(hop.pcap, ENCAP IP, SNAPLEN 0)
            -> [1]r[1] -> [1]e[1] -> ToDump(out.pcap, ENCAP IP);
        FromDump(others.pcap) -> [1]r[2] -> ToDump(rest.pcap, ENCAP IP);
        DriverManager(wait 1s, stop)"""
    (drops,) = simulate(driver, tmp_path, graph, "r.drop_details")
    assert drop_counts(drops) == {"no_address": 1}
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == inner
    assert [frame.data for frame in read_pcap(tmp_path / "rest.pcap")] == others
    for frame, packet in zip(read_pcap(tmp_path / "hop.pcap"), inner, strict=True):
        fixed = {"id": 0, "flags": "DF"} if layer is IP else {}
        assert frame.data == bytes(
            layer(src=own, dst=own, **fixed) / UDP(sport=4500, dport=4500) / frame.udp_payload
        )
        assert scapy_open(frame.udp_payload, logged_keys(tmp_path / "keys")) == (4, packet)
