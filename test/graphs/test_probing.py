"""StealthSampler and several paths, in simulated time."""

import hmac
import random
import struct
import subprocess
from itertools import pairwise

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from lab.capture import Frame, read_pcap, write_pcap
from ppm import ringlog
from ppm.evidence import Evidence
from ppm.settings import Settings
from support.decoders import logged_keys, scapy_open, tshark_open
from support.graphs import PRELUDE, ROOT, drop_counts, frames, ip_packet, simulate, write_keys
from support.multipath import sites
from support.pairs import lan_traffic, observed

START = 1e9  # of simulated time


@pytest.fixture
def folder(tmp_path):
    write_keys(tmp_path)
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", [])
    return tmp_path


def logs(driver, folder, graph, sampler="a0/sampler"):
    """Its probes and acks at the end."""
    graph = graph.replace("stop)", f"print {sampler}.probes, print {sampler}.acks, stop)")
    command = [driver.executable, "--simtime", "-e", PRELUDE + graph]
    done = subprocess.run(command, cwd=folder, env=driver.environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    batches, dumps = [], done.stdout.split(ringlog.MAGIC)[1:]
    for dump, layout, kind in zip(
        dumps, (ringlog.PROBE, ringlog.ACK), (ringlog.Probe, ringlog.Ack), strict=True
    ):
        dump = ringlog.MAGIC + dump
        whole = len(dump) - (len(dump) - ringlog.HEADER.size) % layout.size  # less a newline
        batches.append(ringlog.Reader(layout, kind).feed(dump[:whole]).entries)
    return batches


def estimate(probes, acks):
    evidence = Evidence(Settings(window=300))
    evidence.add(probes, acks)
    evidence.advance_to(acks[-1].time + 1)
    return evidence.estimate


def test_no_lan_changes_any_path_even_as_one_fails(driver, folder):
    script = "wait 3s, write a1_link.switch -1, wait 1.5s, write a1_link.switch 0, wait 2s"
    graph = sites() + f"DriverManager({script}, write a_split.weights 1 0, wait 1s, stop)"
    views = []
    for at_a, at_b in (("idle", "idle"), ("flooded", "idle"), ("bursty", "flooded")):
        write_pcap(folder / "a.pcap", lan_traffic(at_a, 1))
        write_pcap(folder / "b.pcap", lan_traffic(at_b, 2))
        simulate(driver, folder, graph)
        views.append([observed(folder / f"{name}.pcap") for name in ("a0", "a1", "b0", "b1")])
    assert views[1] == views[0] and views[2] == views[0]
    assert {size for view in views[0] for _, size, *_ in view} == {1400, 256}  # with handshakes


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("cut", ["a0", "b0", "a2"])
def test_flows_leave_a_silent_path_by_themselves(driver, folder, padded, cut):
    packets = [ip_packet(60, i, port=i % 20) for i in range(4000)]
    write_pcap(folder / "a.pcap", frames(packets, gap=0.001))
    script = f"wait 1.5s, write {cut}_link.switch -1, wait 1.5s, write {cut}_link.switch 0"
    graph = sites(3, padded) + f"DriverManager({script}, wait 1.5s, stop)"
    values = simulate(
        driver,
        folder,
        graph,
        "a_split.shares",
        f"a{cut[1]}/sampler.silences",
        "a1/sampler.silences",
    )
    assert values == ["0.333333 0.333333 0.333333", "1", "0"]
    arrived = {frame.data for frame in read_pcap(folder / "b-lan.pcap")}
    lost = [i / 1000 for i, packet in enumerate(packets) if packet not in arrived and i > 500]
    if cut[0] == "a":
        assert lost[0] > 1.48 and 1.65 < lost[-1] < (1.72 if padded else 1.86)
    else:
        assert lost == []


def test_when_every_path_is_silent_the_last_to_work_is_kept(driver, folder):
    def shares(script):
        graph = (
            sites(3)
            + f"DriverManager(wait 1s, write a_split.weights 1 3 0, {script}, wait 0.5s, stop)"
        )
        return [
            float(share) for share in simulate(driver, folder, graph, "a_split.shares")[0].split()
        ]

    def cut(*paths):
        return ", wait 0.3s, ".join(f"write b{path}_link.switch -1" for path in paths)

    assert shares(cut(2)) == [0.25, 0.75, 0]
    assert shares(cut(0, 1)) == [0, 0, 1]
    assert shares(cut(2, 1, 0)) == [1, 0, 0]


LOSSY = "Queue(2) -> SlotScheduler(1500kbps, SLOT 100us)"  # it loses a quarter of 2 Mbit/s


@pytest.mark.parametrize("lossy", ["a0", "b0"])
def test_the_logs_show_loss_on_the_way_out_only(driver, folder, lossy):
    graph = sites(1, congestion="off", link="{name}_wan :: Null").replace(
        f"{lossy}_wan :: Null", LOSSY
    )
    found = estimate(*logs(driver, folder, graph + "DriverManager(wait 10s, stop)"))
    assert found.probes == pytest.approx(200, rel=0.3)
    if lossy == "a0":
        assert abs(found.loss - 0.25) < 0.15  # five standard deviations
    else:
        assert (found.lost, found.late) == (0, 0)
    assert found.rtt < 0.02  # without the wait for a cell on the way back


def test_forged_and_replayed_acks_change_nothing(driver, folder):
    """B's datagrams come again after the path is cut, as they were and with a bit changed."""
    key = "0x1001 " + "ab" * 36, "0x1002 " + "cd" * 36
    ends = "".join(
        f"""{x} :: SurelinkUnpaddedPath(PROBES 100%); FromDump({x}.pcap, TIMING true) -> {x}
            -> {x}_link :: Switch -> UDPIPEncap(192.0.2.1, 4500, 192.0.2.2, 4500)
            -> ToDump({x}0.pcap, ENCAP IP, SNAPLEN 0) -> {x}_out :: Strip(28); {x}[1] -> Discard;"""
        for x in "ab"
    )
    installs = ", ".join(
        f"write {x}/esp.install_{way} {key[(x == 'a') != (way == 'out')]}"
        for x in "ab"
        for way in ("in", "out")
    )
    graph = f"""{ends} a_out -> [1]b; b_out -> [1]a;
        attack :: FromDump(attack.pcap, ACTIVE false) -> Strip(28) -> [1]a;
        DriverManager({installs}, wait 0.9s, write a_link.switch -1, write b_link.switch -1,
                      wait 0.5s, write attack.active true, wait 0.5s, stop)"""
    write_pcap(folder / "a.pcap", frames([ip_packet(100, i) for i in range(180)], gap=0.01))
    write_pcap(folder / "attack.pcap", [])
    _, untouched = logs(driver, folder, graph, "a/sampler")

    recorded = [frame.data for frame in read_pcap(folder / "b0.pcap")]
    rng = random.Random(1)
    forged = [
        data[:32]
        + struct.pack("!I", 5000 + i)
        + data[36:at]
        + bytes([data[at] ^ 1])
        + data[at + 1 :]
        for i, data in enumerate(recorded)
        for at in [rng.randrange(44, len(data))]
    ]
    write_pcap(folder / "attack.pcap", frames(recorded + forged))
    _, attacked = logs(driver, folder, graph, "a/sampler")
    assert [(a.kind, a.sequence, a.received) for a in attacked] == [
        (a.kind, a.sequence, a.received) for a in untouched
    ]
    assert len(attacked) > 80 and attacked[-1].kind == ringlog.Kind.SILENCE
    state, drops = simulate(driver, folder, graph, "a/sampler.state", "a/esp.drop_details")
    assert (state, drop_counts(drops)) == (
        "silent",
        {"replayed": len(recorded), "bad_icv": len(forged)},
    )


def test_probes_are_picked_as_the_manual_says(driver, folder):
    material = bytes(range(36))
    graph = f"""FromDump(a.pcap, TIMING true) -> p :: SurelinkUnpaddedPath(PROBES 30%, KEYLOG keys)
        -> UDPIPEncap(192.0.2.1, 4500, 192.0.2.2, 4500) -> ToDump(wan.pcap, ENCAP IP, SNAPLEN 0);
        Idle -> [1]p[1] -> Discard;
        DriverManager(write p/esp.install_out 999 {material.hex()}, wait 0.5s, stop)"""
    write_pcap(folder / "a.pcap", frames([ip_packet(100 + i, i) for i in range(400)], gap=0.001))
    probes, _ = logs(driver, folder, graph, "p/sampler")

    extracted = hmac.digest(material[32:], material[:32], "sha256")
    cipher = Cipher(
        algorithms.AES(hmac.digest(extracted, b"surelink probe\x01", "sha256")), modes.ECB()
    )
    expected, wan = [], read_pcap(folder / "wan.pcap")
    opened = [scapy_open(frame.udp_payload, logged_keys(folder / "keys")) for frame in wan]
    for frame, (next_header, payload) in zip(wan, opened, strict=True):
        kind, code = payload[21:23] if next_header == 253 else payload[-3:-1]
        assert kind == 1 and (next_header, len(payload)) in {
            (253, 32),
            (4, 3 + int.from_bytes(payload[2:4], "big")),
        }
        parts = code if code <= 100 else 10 * code - 900 if code <= 190 else 200 * code - 37000
        draw = cipher.encryptor().update(frame.udp_payload[:8] + bytes(8))
        if int.from_bytes(draw[:4], "big") * 10000 < parts << 32:
            expected.append(struct.unpack("!II", frame.udp_payload[:8]))
    assert [(probe.spi, probe.sequence) for probe in probes] == expected
    assert len(expected) == pytest.approx(130, rel=0.25)
    by_tshark = tshark_open(folder / "wan.pcap", folder / "keys", folder)
    assert [
        (good, text[: len(payload)])
        for (good, text), (_, payload) in zip(by_tshark, opened, strict=True)
    ] == [(True, p) for _, p in opened]


def test_unpadded_paths_carry_packets_whole_across_rekeys(driver, folder):
    packets = [ip_packet(40 + i, i, version=(4, 6)[i % 2]) for i in range(1000)]
    write_pcap(folder / "a.pcap", [Frame(0, packets[0], 40), *frames(packets[1:], gap=0.005)])
    probes, acks = logs(driver, folder, sites(1, padded=False) + "DriverManager(wait 8s, stop)")
    assert [frame.data for frame in read_pcap(folder / "b-lan.pcap")] == packets[1:]
    assert len({probe.spi for probe in probes}) >= 3
    found = estimate(probes, acks)
    assert found.lost == 0 and found.probes >= len(probes) - 2 > 80


def test_verdicts_and_rates_wait_for_the_time_that_was_named(driver, folder):
    def after(seconds):
        writes = f"write a0/sampler.verdict lossy {START + 2},"
        writes += f"write a0/scheduler.rate 1Mbps {START + 2.5}"
        graph = sites(1) + f"DriverManager(wait 0.5s, {writes}, wait {seconds - 0.5}s, stop)"
        return simulate(
            driver, folder, graph, "b0/sampler.peer_verdict", "a0/scheduler.current_rate"
        )

    assert after(1.99) == ["unknown", "2000000bps"]
    assert after(2.9) == ["lossy", "2000000bps"]
    assert after(3.1) == ["lossy", "1000000bps"]


@pytest.mark.parametrize("congestion", ["delay", "off"])
def test_a_much_lower_rate_is_no_silence(driver, folder, congestion):
    writes = (f"write a0/scheduler.rate {rate}, wait 8s" for rate in ("20kbps", "2Mbps", "20kbps"))
    graph = (
        sites(1, congestion=congestion, extra="REKEY 120s")
        + f"DriverManager(wait 2s, {', '.join(writes)}, stop)"
    )
    names = ("a0/scheduler.current_rate", "a0/sampler.silences", "b0/sampler.silences")
    assert simulate(driver, folder, graph, *names) == ["20000bps", "0", "0"]


def test_heavy_loss_on_the_way_back_is_no_silence(click, folder):
    graph = sites(1, link="{name}_wan :: Null", extra="REKEY 120s", dumps=False)
    graph = graph.replace("a0_wan :: Null", "a0_wan :: RandomSample(DROP 0)") + "RandomSeed(1);"
    graph += "DriverManager(wait 2s, write a0_wan.drop_prob 0.4, wait 200s, stop)"
    silences, cells = simulate(click, folder, graph, "b0/sampler.silences", "a0/esp.count")
    assert silences == "0" and int(cells) * 1400 * 8 / 202 < 500_000  # near the minimum


def test_small_packets_cannot_vouch_for_an_unpadded_path(click, folder):
    write_pcap(folder / "a.pcap", frames([ip_packet(1200, i) for i in range(6)], gap=2))
    graph = sites(1, padded=False, link="CheckLength(300)", extra="REKEY 120s, PACKET_SIZE 256")
    for script, least in (
        ("wait 15s", 5),
        ("wait 11s, write a0/sampler.verdict lossy, wait 4s", 50),
    ):
        probes, acks = logs(click, folder, graph + f"DriverManager({script}, stop)")
        later = estimate(probes, acks)
        start = sum(probe.time < (START + 2) * 1e9 for probe in probes)  # before any traffic
        assert later.lost >= max(least, later.probes - start)


def test_a_peer_without_a_sampler_is_not_taken_for_a_lossy_one(driver, folder):
    graph = sites(1).replace("PROBES 2%,", "PROBES 3%,", 1).replace("PROBES 2%,", "")
    write_pcap(folder / "a.pcap", frames([ip_packet(100, i) for i in range(50)], gap=0.05))
    graph += "DriverManager(wait 4s, stop)"
    assert simulate(driver, folder, graph, "a0/sampler.state", "a0/sampler.share") == ["up", "3%"]
    assert len(read_pcap(folder / "b-lan.pcap")) == 50
    probes, acks = logs(driver, folder, graph)
    assert acks == [] and all(a.time <= b.time for a, b in pairwise(probes)) and len(probes) > 40


def test_the_round_trip_of_the_example_is_that_of_its_links(click, folder):
    graph = (ROOT / "configs/example-stealthsampler.click").read_text().replace("$KEY", "a.key")
    assert 0.0395 < estimate(*logs(click, folder, graph, "a/sampler")).rtt < 0.041
