"""The command, on streams whose nature is known."""

import gzip
import json
import random
import struct
import subprocess
import sys
from ipaddress import ip_address
from math import comb

import numpy as np
import pytest

from surelink import cli
from surelink.audit import capture, features, pcap, profile, streams, tallies

START = 1_800_000_000 * 10**9
A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"


def packet(seconds, size=1400, spi=0x100, sequence=1, way=(A, B), tos=0, ttl=64, protocol=17):
    ends = (ip_address(end).packed for end in way)
    ip = struct.pack(">BBHHHBBH4s4s", 0x45, tos, size, 0, 0x4000, ttl, protocol, 0, *ends)
    rest = struct.pack(">4H2I", 4500, 4500, size - 20, 0, spi, sequence)
    return START + round(seconds * 1e9), size, ip + rest


def stream(times, **columns):
    """Each column is a value, or a function of the packet's number."""
    columns = {"sequence": lambda i: i + 1} | columns
    return [
        packet(time, **{name: c(i) if callable(c) else c for name, c in columns.items()})
        for i, time in enumerate(times)
    ]


def ticks(rate=200, start=0, end=10):
    return [start + i / rate for i in range(round((end - start) * rate))]


def pick(*values):
    generator = random.Random(1)
    return lambda _: generator.choice(values)


def save(path, packets):
    records = (
        struct.pack("<4I", *divmod(time, 10**9), len(data), size) + data
        for time, size, data in sorted(packets, key=lambda packet: packet[0])
    )
    path.write_bytes(struct.pack("<IHH4I", 0xA1B23C4D, 2, 4, 0, 0, 36, 101) + b"".join(records))
    return str(path)


@pytest.fixture
def audit(tmp_path, capsys):
    def run(packets, *options):
        status = cli.main(["audit", save(tmp_path / "a", packets), "--json", *map(str, options)])
        return status, json.loads(capsys.readouterr().out)

    return run


def healthy():
    """With jitter, a stall, a rekey, a smaller handshake message and a lost cell."""
    jitter = random.Random(1)
    times = [t + jitter.random() * 1e-4 for t in ticks() if not 3 < t < 3.1]
    cells = stream(
        times,
        spi=lambda i: 0 if i in (990, 995) else 0x100 + i // 1000,
        size=lambda i: 256 if i == 995 else 1400,
        sequence=lambda i: i % 1000 + 1,
    )
    return cells[:500] + cells[501:] + stream(ticks(20), way=(B, A), size=600)


def batched():
    counts = [(2, 3, 1, 2)[i % 4] for i in range(2000)]
    firsts = np.cumsum([1, *counts]).tolist()
    return stream(ticks(), size=lambda i: 28 + 1372 * counts[i], sequence=firsts.__getitem__)


def trains(disturbed=False):
    """Of 35 or 36 cells, each as one packet. If disturbed, some are lost and some change places."""
    counts = random.Random(1).choices((35, 36), k=2000)
    firsts = np.cumsum([1, *counts]).tolist()
    order = list(range(2000))
    for i in range(100, 2000, 100) if disturbed else ():
        order[i], order[i + 1] = order[i + 1], order[i]
    sent = stream(
        ticks(), size=lambda i: 28 + 1372 * counts[order[i]], sequence=lambda i: firsts[order[i]]
    )
    return [train for i, train in enumerate(sent) if not disturbed or i % 250 != 50]


def hub(peers):
    ways = [way for n in range(peers) for way in ((A, f"10.0.0.{n}"), (f"10.0.0.{n}", A))]
    return [
        cell
        for n, way in enumerate(ways)
        for cell in stream([t + n * 1e-4 for t in ticks(50, end=2)], way=way)
    ]


CASES = {
    "healthy": (healthy, 0, {"stalls"}),
    "one cell a second": (lambda: stream(ticks(1, end=60)), 0, set()),
    "long slots": (lambda: stream([t for t in ticks(10) for _ in range(7)]), 0, set()),
    "offload": (batched, 0, {"batches"}),
    "trains as one packet": (trains, 0, {"batches"}),
    "trains lost and overtaken": (lambda: trains(disturbed=True), 0, {"batches"}),
    "trains as cells": (
        lambda: stream([t + cell * 2e-6 for t in ticks(end=3) for cell in range(9)]),
        0,
        set(),
    ),
    "jumbo cells, one lost": (
        lambda: stream(ticks(), size=9000, sequence=lambda i: i + 1 + (i > 500)),
        0,
        set(),
    ),
    "two paths": (
        lambda: stream(ticks()) + stream(ticks(70), spi=7, size=1000, ttl=50),
        0,
        {"size", "ttl"},
    ),
    "congestion marks": (lambda: stream(ticks(), tos=pick(2, 2, 3)), 0, {"ecn"}),
    "ping beside it": (
        lambda: stream(ticks()) + stream(ticks(3), protocol=1, size=pick(84, 200)),
        0,
        {"other_traffic"},
    ),
    "zeros of one size": (lambda: stream(ticks(), spi=0), 0, set()),
    "unpadded ESP": (lambda: stream(ticks(), size=pick(120, 1400)), 1, {"size", "rate"}),
    "sizes like batches": (lambda: stream(ticks(), size=pick(428, 828, 1228)), 1, {"size", "rate"}),
    "WireGuard": (
        lambda: stream(ticks(), spi=4 << 24, sequence=77, size=pick(*range(60, 1500, 16))),
        1,
        {"size", "rate"},
    ),
    "random bytes": (
        lambda: stream(ticks(), spi=lambda i: i + 1, size=pick(120, 1400)),
        1,
        {"size", "rate"},
    ),
    "TCP": (lambda: stream(ticks(), protocol=6, size=pick(120, 1400)), 1, {"size", "rate"}),
    "zeros of any size": (
        lambda: stream(ticks(), spi=0, size=pick(*range(99, 999))),
        1,
        {"size", "rate"},
    ),
    "copied DSCP": (lambda: stream(ticks(), tos=pick(0, 0xB8)), 1, {"dscp"}),
    "copied ECN": (lambda: stream(ticks(), tos=pick(0, 2)), 1, {"ecn"}),
    "copied TTL": (lambda: stream(ticks(), ttl=pick(63, 127)), 1, {"ttl"}),
    "on and off": (lambda: stream([t for t in ticks() if t % 2 < 1]), 1, {"bursts"}),
    "a second peer leaks": (
        lambda: stream(ticks()) + stream(ticks(9), way=(A, C), size=pick(120, 1400)),
        1,
        {"size", "rate"},
    ),
    "moving rate": (lambda: stream(ticks(end=5) + ticks(150, start=5)), 2, {"rate"}),
    "one burst": (lambda: stream(sorted(ticks() + ticks(900, 4, 4.1))), 2, {"rate"}),
    "an outage": (lambda: stream([t for t in ticks() if not 3 < t < 4]), 2, {"rate"}),
    "new route": (lambda: stream(ticks(), ttl=lambda i: 60 + i // 1000), 2, {"ttl"}),
    "new MTU": (lambda: stream(ticks(), size=lambda i: 1400 - i // 1000 * 8), 2, {"size"}),
    "no answer": (
        lambda: stream(ticks(2, end=100), spi=0, size=lambda i: (1400, 256)[i % 2]),
        2,
        {"signalling"},
    ),
    "few packets": (lambda: stream(ticks(1)), 2, {"too_few"}),
    "an instant": (lambda: stream([0] * 50), 2, {"too_short"}),
}


@pytest.mark.parametrize("case", CASES)
def test_verdicts(audit, case):
    packets, expected, codes = CASES[case]
    status, report = audit(packets())
    assert (status, {finding["code"] for finding in report["findings"]}) == (expected, codes)
    assert report["verdict"] == ("nothing_found", "reveals", "cannot_tell")[status]


def test_figures(audit):
    there, back = audit(healthy())[1]["directions"]
    assert (there["source"], there["packets"], back["source"], back["packets"]) == (A, 1980, B, 200)
    assert there["sizes"]["commonest"] == {"1400": 1978}
    assert there["signalling_sizes"]["commonest"] == {"1400": 1, "256": 1}
    assert there["fields"]["spi"]["changes"] == 1
    assert there["sequence_steps"] == {"next": 1973, "ahead": 3, "repeated": 0, "back": 0}
    assert there["gaps"]["longest_ns"] == pytest.approx(100e6, abs=1e5)
    assert np.median(there["rate"]["bps"]) == pytest.approx(200 * 1400 * 8, rel=0.02)
    assert set(back["gaps"]["percentiles_ns"].values()) == {50_000_000}


@pytest.mark.parametrize("case", ["healthy", "offload", "two paths", "on and off"])
def test_the_report_does_not_depend_on_where_batches_end(audit, monkeypatch, case):
    packets = CASES[case][0]()
    whole = audit(packets)
    monkeypatch.setattr(pcap, "MAX_BATCH", 97)
    assert audit(packets) == whole


def test_selecting_a_tunnel(audit):
    packets = CASES["a second peer leaks"][0]()
    assert [audit(packets, "--host", host)[0] for host in (B, C)] == [0, 1]


def test_a_scan_does_not_crowd_out_a_later_tunnel(audit, monkeypatch):
    monkeypatch.setattr(pcap, "MAX_BATCH", 50)
    monkeypatch.setattr(profile, "MAX_PROFILES", 64)
    scan = stream(ticks(150, -1, 0), way=lambda i: (f"198.51.100.{i}", A), protocol=6)
    status, report = audit(scan + stream(ticks()))
    assert (status, [way["packets"] for way in report["directions"]]) == (0, [2000])
    assert (len(report["other_traffic"]), report["capture"]["crowded_out"]) == (63, 150 - 63)


def codes(report):
    return {(finding["code"], finding["level"]) for finding in report["findings"]}


def test_every_stream_of_a_hub_is_judged_whole(audit, monkeypatch):
    monkeypatch.setattr(pcap, "MAX_BATCH", 2050)
    status, report = audit(hub(50))
    assert (status, codes(report)) == (0, set())
    assert [way["packets"] for way in report["directions"]] == [100] * 100


@pytest.mark.parametrize(
    ("module", "limit"), [(capture, "MAX_DIRECTIONS"), (profile, "MAX_PROFILES")]
)
def test_a_hub_over_a_limit_is_neither_accused_nor_cleared(audit, monkeypatch, module, limit):
    monkeypatch.setattr(pcap, "MAX_BATCH", 610)
    monkeypatch.setattr(module, limit, 23)
    status, report = audit(hub(12))
    assert (status, codes(report) - {("other_traffic", "note")}) == (2, {("crowded", "unsure")})


def test_busier_protocols_put_no_hole_in_a_tunnel(audit, monkeypatch):
    monkeypatch.setattr(pcap, "MAX_BATCH", 400)
    others = [p for n in range(4) for p in stream(ticks(100, 4, 6), protocol=200 + n)]
    _, report = audit(stream(ticks(50)) + others)
    assert [way["packets"] for way in report["directions"]] == [500]


def test_too_many_spis_are_said(audit, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAMS", 4)
    monkeypatch.setattr(pcap, "MAX_BATCH", 50)
    status, report = audit(stream(ticks(), spi=lambda i: 1 + i % 20, size=lambda i: 1000 + i % 20))
    assert (status, codes(report)) == (2, {("many_spis", "unsure"), ("size", "note")})


def test_one_unreadable_frame_is_named_and_clears_nothing(audit):
    status, report = audit([*stream(ticks()), (START, 36, bytes(36))])
    assert (status, codes(report)) == (2, {("unreadable", "unsure")})
    assert "1 with a cut or malformed IP header" in report["findings"][0]["message"]


def test_a_leak_too_faint_for_the_classifier_sets_the_status(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(features, "MAX_SAMPLED", 19)
    generator = np.random.default_rng(1)
    bits = generator.integers(2, size=48)
    late = np.repeat(bits, 20) * 2e-6 + generator.normal(0.01, 6e-6, 48 * 20)
    second = START // 10**9
    lines = [f"{second + i} {second + i + 1} {bit}\n" for i, bit in enumerate(bits)]
    (tmp_path / "schedule").write_text("".join(lines))
    path = save(tmp_path / "a", stream(ticks(20, end=48) + late))
    assert cli.main(["audit", path, "--schedule", str(tmp_path / "schedule")]) == 1
    text = capsys.readouterr().out
    assert "REVEALS: What the LAN was doing shows in" in text and "A classifier tells" not in text
    assert "so 48 were only counted" in text and "test of each feature" in text


def test_tallies_stay_bounded_and_close():
    generator = np.random.default_rng(1)
    times = START + np.cumsum(generator.lognormal(15, 2, 50_000).astype(np.int64))
    gaps, timeline, values = tallies.Gaps(), tallies.Timeline(), tallies.Values()
    for part in np.split(times, 50):
        gaps.add(part)
        values.add(part)
    for part in reversed(np.split(times, 50)):
        timeline.add(part, np.ones_like(part))
    for share in (0.01, 0.5, 0.99):
        assert gaps.quantile(share) == pytest.approx(np.quantile(np.diff(times), share), rel=0.011)
    assert tallies.MAX_BINS / 2 <= len(timeline.bins) <= tallies.MAX_BINS
    expected = np.bincount(times // timeline.width - times[0] // timeline.width)
    assert timeline.bins.tolist() == expected.tolist()
    assert (len(values.counts), values.overflowed) == (tallies.MAX_VALUES, True)


@pytest.mark.parametrize("leaky", [False, True])
def test_a_schedule_settles_a_moving_rate(audit, tmp_path, leaky):
    bits = random.Random(1).choices((0, 1), k=48)
    speeds = bits if leaky else random.Random(2).choices((0, 1), k=48)
    second = START // 10**9
    lines = [f"{second + i} {second + i + 1} {bit}\n" for i, bit in enumerate(bits)]
    (tmp_path / "schedule").write_text("".join(lines))
    times = [t for i, fast in enumerate(speeds) for t in ticks(50 + 50 * fast, i, i + 1)]
    status, report = audit(stream(times), "--schedule", tmp_path / "schedule")
    assert (status, report["classifier"]["leaks"]) == (int(leaky), leaky)
    found = [(finding["code"], finding["level"]) for finding in report["findings"]]
    assert found == [("classifier", "reveals"), ("features", "reveals")] * leaky + [
        ("rate", "note")
    ]
    tests = report["significance"]
    assert (bool(tests["significant"]), tests["least_p"] <= 0.01) == (leaky, leaky)


def test_plots(audit, tmp_path):
    audit([*stream(ticks()), packet(1, way=(B, A))], "--plots", tmp_path / "new/plots")
    files = {path.name: path.read_bytes()[:4] for path in (tmp_path / "new/plots").iterdir()}
    assert files == dict.fromkeys(("sizes.png", "rate.png", "gaps.png"), b"\x89PNG")


TEXT = """\
This capture reveals something about the traffic inside the tunnel.
REVEALS: 192.0.2.1 > 192.0.2.2 UDP: The size changes 1999 times, in the range 100 to 1400: the
  tunnel does not hide the sizes of the packets inside.

192.0.2.1 > 192.0.2.2 UDP
  packets           2000 in 10 s, 1500000 bytes
  sizes             100 (50.0%), 1400 (50.0%)
  rate              steady; median 1.19Mbps, from 1.19Mbps to 1.23Mbps in 39 windows of 252 ms
  gaps              1% 5 ms, 10% 5 ms, 50% 5 ms, 90% 5 ms, 99% 5 ms, longest 5 ms
  fixed             DSCP 0, ECN 0, DF 1, TTL 64, source port 4500, destination port 4500, SPI
                    0x00000100
  sequence steps    next 1999
  IPv4 ID           fixed

2000 frames in all
"""


def test_text_from_a_gzipped_pipe(tmp_path):
    save(tmp_path / "a", stream(ticks(), size=lambda i: (100, 1400)[i % 2]))
    data = gzip.compress((tmp_path / "a").read_bytes())
    command = [sys.executable, "-m", "surelink", "audit", "-"]
    done = subprocess.run(command, input=data, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert done.stdout.decode() == TEXT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing", "cannot read missing: No such file"),
        ("empty", "empty is empty"),
        ("header", "no unicast IP packets"),
        ("radio", "link type 127 is not supported"),
        ("a --port 9", "none of the 10 packets matches"),
        ("a --plots a/b", "cannot make a/b"),
        ("a --schedule a", "a:1: write START END LABEL"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a", stream(ticks(1)))
    save(tmp_path / "header", [])
    data = (tmp_path / "a").read_bytes()
    (tmp_path / "radio").write_bytes(data[:20] + b"\x7f" + data[21:])
    (tmp_path / "empty").touch()
    assert cli.main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "module"), [("--schedule", "sklearn"), ("--plots", "matplotlib")]
)
def test_a_missing_extra_is_named_before_anything_is_read(monkeypatch, capsys, option, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert cli.main(["audit", "missing", option, "x"]) == 2
    assert "pip install '.[audit]'" in capsys.readouterr().err


def test_changes_of_mode_are_counted_with_the_bits_that_they_could_carry(audit):
    # Packets a second, and until when. One mode lasts a single step, and one has a stall.
    modes = [(100, 2), (1000, 2.1), (300, 4), (1000, 7), (100, 10)]
    starts = [0] + [end for _, end in modes]
    times = [
        t for (rate, end), at in zip(modes, starts, strict=False) for t in ticks(rate, at, end)
    ]
    _, report = audit(stream([time for time in times if not 5 < time < 5.04]))
    found = report["directions"][0]["modes"]
    assert found["changes"] == 4
    assert found["levels_bps"] == pytest.approx([1.12e6, 3.36e6, 11.2e6], rel=0.02)
    assert found["bits"] == pytest.approx(np.log2(sum(comb(100, n) * 2**n for n in range(5))))
    assert "4 changes of level could carry 25.9 bits" in report["findings"][0]["message"]
    steady = audit(healthy())[1]["directions"][0]["modes"]
    assert (steady["changes"], steady["bits"]) == (0, 0)
