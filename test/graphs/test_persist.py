"""TCPPersist in simulated time, with scapy reading what it makes."""

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6

from lab.capture import Frame, read_pcap, write_pcap
from support.graphs import simulate, write_keys
from support.pairs import observed, pair

ENDS = {IP: ("10.1.0.2", "10.2.0.2"), IPv6: ("fd00:1::2", "fd00:2::2")}


def conversation(kind):
    """A sends, and from 2 s on gets no ack. B's segments are shifted to start with A's."""

    def segment(way, at, flags, seq, ack, data=b"", options=()):
        stamp = ("Timestamp", (round(at * 1000) + 7 * (way < 0), 1))
        ports = (999, 80)[::way]
        tcp = TCP(sport=ports[0], dport=ports[1], flags=flags, seq=seq, ack=ack, window=4000)
        tcp.options = [stamp, *options]
        packet = bytes(kind(src=ENDS[kind][::way][0], dst=ENDS[kind][::way][1]) / tcp / data)
        return Frame(1 + at, packet, len(packet))

    scale = [("WScale", 7)]
    first = [Frame(1, bytes(IP(src="10.1.0.9", dst="10.2.0.9")), 20)]
    a = [segment(1, 1, "S", 99, 0, options=scale), segment(1, 1.2, "A", 100, 500)]
    a += [segment(1, at, "PA", 100, 500, b"hello") for at in (2.05, 2.6, 3.6)]
    return first + a, [*first, segment(-1, 1.1, "SA", 499, 100, options=scale)]


@pytest.mark.parametrize(("kind", "buffer"), [(IP, 0), (IPv6, 0), (IP, 100_000)])
def test_it_follows_the_samplers_and_the_wan_does_not_see_it(driver, tmp_path, kind, buffer):
    write_keys(tmp_path)
    for site, packets in zip("ab", conversation(kind), strict=True):
        write_pcap(tmp_path / f"{site}.pcap", packets)
    cut = "write a_link.switch {0}, write b_link.switch {0}"
    plain = pair(
        f"wait 2s, {cut.format(-1)}, wait 3s, {cut.format(0)}, wait 1s",
        extra="CONGESTION off, MIN_RATE 1Mbps, PROBES 2%, REKEY 99s",
        link="{x}_link :: Switch",
    )
    simulate(driver, tmp_path, plain)
    view = observed(tmp_path / "a-wan.pcap")
    graph = f"p :: TCPPersist(60s, BUFFER {buffer});" + plain.replace(
        "-> [0]a[0]", "-> [0]p[0] -> [0]a[0]"
    ).replace("-> [1]a[1]", "-> [1]a[1] -> [1]p[1]")
    assert simulate(driver, tmp_path, graph, "p.outages", "p.restarts") == ["1", "1"]
    assert observed(tmp_path / "a-wan.pcap") == view

    def made(name, after):
        found = [kind(f.data) for f in read_pcap(tmp_path / name) if f.time > 1e9 + after]
        for packet in found:
            again = packet.copy()
            del again[TCP].chksum
            assert bytes(again) == bytes(packet)
        return found

    answers = made("a-lan.pcap", 2)
    assert {(p.src, p.sport, p.seq, dict(p[TCP].options)["Timestamp"][0]) for p in answers} == {
        (ENDS[kind][1], 80, 500, 1107)
    }
    told = [(p.ack, p.window) for p in answers]
    assert told == ([(105, 31)] * 3 + [(105, 0)] if buffer else [(100, 0)] * 3 + [(100, 31)])
    assert {(p.seq, p.load) for p in made("b-lan.pcap", 5)} == {(100, b"hello")}
