"""CongestionFeedback and SurelinkRoute in graphs, in simulated time."""

import socket
from itertools import pairwise

import pytest

from lab.capture import read_pcap, write_pcap
from support.decoders import logged_keys, scapy_open
from support.graphs import drop_counts, frames, ip_packet, simulate, write_keys
from support.pairs import lan_traffic, observed, pair


def controlled(controller):
    return f"CONGESTION {controller}, MIN_RATE 200kbps, REKEY 2s"


# From 4 to 5 s.
OUTAGE = "wait 4s, write a_link.switch -1, wait 1s, write a_link.switch 0, wait 3s"


@pytest.mark.parametrize("controller", ["delay", "loss"])
def test_the_rate_trace_is_the_same_whatever_the_lans_send(driver, tmp_path, controller):
    write_keys(tmp_path)
    link = "{x}_link :: Switch -> Queue(20) -> SlotScheduler(3Mbps, SLOT 500us)"
    graph = pair(OUTAGE, extra=controlled(controller), link=link)
    views = []
    for at_a, at_b in (("idle", "idle"), ("flooded", "idle"), ("bursty", "flooded")):
        write_pcap(tmp_path / "a.pcap", lan_traffic(at_a, 1))
        write_pcap(tmp_path / "b.pcap", lan_traffic(at_b, 2))
        simulate(driver, tmp_path, graph)
        views.append([observed(tmp_path / f"{site}-wan.pcap") for site in "ab"])
    assert views[1] == views[0] and views[2] == views[0]

    def rate(start, end):
        return sum(start <= at - 1e9 < end for at, *_ in views[0][0]) * 1400 * 8 / (end - start)

    assert rate(2, 4) == pytest.approx(3e6, rel=0.1)
    assert rate(4.7, 5) == pytest.approx(2e5, rel=0.3)
    assert rate(7, 8) == pytest.approx(3e6, rel=0.1)


FIXED, REPORTING = "REKEY 9s", controlled("off")


@pytest.mark.parametrize(
    ("at_a", "at_b", "next_header", "states"),
    [
        (controlled("delay"), REPORTING, 253, ["following", "following"]),
        (REPORTING, REPORTING, 144, ["unused", "unused"]),
        (controlled("delay"), FIXED, 144, ["unused"]),
    ],
)
def test_the_ends_agree_on_the_shim(driver, tmp_path, at_a, at_b, next_header, states):
    write_keys(tmp_path)
    packets = [ip_packet(50 * i + 40, i) for i in range(28)]
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", frames(packets, gap=0.05))
    handlers = ["a/scheduler.current_rate", "a/feedback.state", "b/feedback.state"][
        : 1 + len(states)
    ]
    graph = pair("wait 1.5s", extra=at_a, extra_b=at_b)
    assert simulate(driver, tmp_path, graph, *handlers) == ["4000000bps", *states]
    for site in "ab":
        assert [frame.data for frame in read_pcap(tmp_path / f"{site}-lan.pcap")] == packets
        wan = read_pcap(tmp_path / f"{site}-wan.pcap")
        assert {frame.size for frame in wan} == {1400}
        opened = [scapy_open(f.udp_payload, logged_keys(tmp_path / "a.log")) for f in wan[-10:]]
        assert {(header, len(payload)) for header, payload in opened} == {(next_header, 1338)}
    if next_header == 253:  # as docs/wire.md has it: the sequence number, and the departure time
        fields = [(int.from_bytes(p[1:4], "big"), int.from_bytes(p[4:8], "big")) for _, p in opened]
        assert {(b[0] - a[0]) % 2**24 for a, b in pairwise(fields)} == {1}
        assert {(b[1] - a[1]) % 2**32 for a, b in pairwise(fields)} == {2000, 3000}


def test_feedback_with_only_stock_neighbours(driver, tmp_path):
    packets = [ip_packet(900, i) for i in range(50)]
    write_pcap(tmp_path / "in.pcap", frames(packets, gap=0.05))
    end = """{x} :: CongestionFeedback; {source} -> Queue -> TFCPad(1000)
        -> {x}_rate :: SlotScheduler(20Mbps, OVERHEAD 28) -> {x}
        -> UDPIPEncap(192.0.2.1, 1, 192.0.2.2, 1)
        -> Queue(20) -> SlotScheduler({link}, SLOT 100us) -> Strip(28) -> {x}_out :: Null;"""
    graph = (
        end.format(x="a", source="FromDump(in.pcap, TIMING true)", link="5Mbps")
        + end.format(x="b", source="Idle", link="50Mbps")
        + """a_out -> [1]b[1] -> TFCUnpad -> ToDump(out.pcap, ENCAP IP);
             b_out -> [1]a[1] -> Discard; DriverManager(wait 3s, write a.reset, wait 1s, stop)"""
    )
    rates = simulate(driver, tmp_path, graph, "a.reported", "a.lost", "b_rate.current_rate")
    assert int(rates[0]) == pytest.approx(5e6 / 8 / 1060, rel=0.05)
    assert rates[1:] == ["0", "20000000bps"]
    assert {frame.data for frame in read_pcap(tmp_path / "out.pcap")} >= set(packets[20:])


def packet(source, destination):
    data = ip_packet(40)
    return data[:12] + socket.inet_aton(source) + socket.inet_aton(destination) + data[20:]


def test_the_longest_prefix_picks_the_peer_and_limits_its_sources(driver, tmp_path):
    hosts = ["10.2.0.1", "10.2.7.1", "10.2.7.200", "10.3.0.1"]
    write_pcap(tmp_path / "out.pcap", frames([packet("10.1.0.1", host) for host in hosts]))
    write_pcap(tmp_path / "in.pcap", frames([packet(host, "10.1.0.1") for host in hosts]))
    (details,) = simulate(
        driver,
        tmp_path,
        "r :: SurelinkRoute(10.2.0.0/16, 10.2.7.0/24 fd00::/8, BYPASS 10.2.7.128/25);"
        "FromDump(out.pcap) -> r; FromDump(in.pcap) -> [1]r; Idle -> [2]r;"
        + "".join(f"r[{port}] -> ToDump({port}.pcap, ENCAP IP);" for port in range(4))
        + "DriverManager(wait 1s, stop)",
        "r.drop_details",
    )
    outputs = [[frame.data for frame in read_pcap(tmp_path / f"{port}.pcap")] for port in range(4)]
    assert outputs == [
        [packet(hosts[0], "10.1.0.1")],
        *([packet("10.1.0.1", h)] for h in hosts[:3]),
    ]
    assert drop_counts(details) == {"no_route": 1, "source_not_allowed": 3}
