"""The defences against a WAN that signals to the LAN, in simulated time."""

import random
import struct

import pytest

from lab.capture import read_pcap, write_pcap
from lab.loopback import udp_packet
from support.graphs import PRELUDE, attempt, drop_counts, frames, ip_packet, simulate, write_keys
from support.pairs import lan_traffic, observed, pair
from support.peer import Sa

KEY = bytes(range(36))
INSTALL = f"write esp.install_in 256 {KEY.hex()}"


def receive(driver, folder, arrivals, esp="", pace="0"):
    """Plays (time, cell) into a receiving stack. Returns the LAN's frames and TFCUnpad's drops."""
    write_pcap(folder / "in.pcap", [udp_packet(cell, 1 + at) for at, cell in sorted(arrivals)])
    [drops] = simulate(
        driver,
        folder,
        f"""Idle -> Queue -> TFCPad -> SlotScheduler(10kbps) -> [0]fb :: CongestionFeedback(off)[0]
              -> [0]esp :: SurelinkESP({esp})[0] -> Discard;
            wan :: FromDump(in.pcap, TIMING true, ACTIVE false) -> Strip(28)
              -> [1]esp[1] -> [1]fb[1] -> TFCPace({pace}) -> unpad :: TFCUnpad
              -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0, NANO true);
            DriverManager({INSTALL}, write wan.active true, wait 3s, stop)""",
        "unpad.drop_details",
    )
    return read_pcap(folder / "out.pcap"), drop_counts(drops)


def cells(count, tag=lambda n: 0):
    """One packet each, and two milliseconds apart by their shims."""
    sa = Sa(256, KEY)
    for n in range(count):
        shim = struct.pack("!II", n, 5000 + 2000 * n).ljust(32, b"\0")
        yield sa.seal(shim + bytes([0, tag(n), 0, 0]) + ip_packet(100, n), next_header=253)


def test_a_pace_hides_delay_and_order_from_the_lan(driver, tmp_path):
    rng = random.Random(1)
    arrivals = [(0.002 * n + (n and rng.uniform(0, 0.015)), c) for n, c in enumerate(cells(300))]
    spread = {}
    for pace in ("0", "20ms"):
        lan, drops = receive(driver, tmp_path, arrivals, pace=pace)
        assert ([f.data for f in lan], drops) == ([ip_packet(100, n) for n in range(300)], {})
        delays = [frame.time - 0.002 * n for n, frame in enumerate(lan)]
        spread[pace] = max(delays) - min(delays)
    assert 0.0001 < spread["20ms"] < 0.00251 < 0.01 < spread["0"]  # the dither, and the WAN


def test_the_reserved_byte_is_ignored_unless_shuffling_was_asked_for(driver, tmp_path):
    arrivals = [(0.002 * n, cell) for n, cell in enumerate(cells(8, lambda n: 15 - n))]
    for esp, order in (("", range(8)), ("LOSS_WINDOW 8", range(7, -1, -1))):
        lan, _ = receive(driver, tmp_path, arrivals, esp)
        assert [frame.data for frame in lan] == [ip_packet(100, n) for n in order]


def test_a_windows_losses_are_rounded_up(driver, tmp_path):
    lost = {16, 33, 34, 35, 48, 49, 50, 51, 52}
    sent = enumerate(cells(80, lambda n: 16 + n % 16))
    arrivals = [(0.002 * n, cell) for n, cell in sent if n not in lost]
    lan, drops = receive(driver, tmp_path, arrivals, "LOSS_WINDOW 16")
    windows = [int.from_bytes(frame.data[-4:], "big") // 16 for frame in lan]
    assert ([windows.count(w) for w in range(5)], drops) == ([16, 15, 12, 8, 16], {"rounded": 4})


@pytest.mark.parametrize("window", [4, 128])
def test_shuffling_loses_nothing_across_rekeys(driver, tmp_path, window):
    write_keys(tmp_path)
    packets = [ip_packet(9000 - i if i > 20 else 40, i) for i in range(200)]
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", frames(packets, gap=0.03))
    graph = pair("wait 8s", extra="REKEY 2s", extra_b=f"REKEY 2s, LOSS_WINDOW {window}")
    handshakes, at_a, at_b, cells_at_b = simulate(
        driver,
        tmp_path,
        graph,
        *("a/esp.handshakes", "a/unpad.shuffled", "b/unpad.shuffled", "b/unpad.count"),
    )
    assert (int(handshakes) >= 3, at_a, at_b) == (True, "0", cells_at_b)
    assert [frame.data for frame in read_pcap(tmp_path / "b-lan.pcap")] == packets


def test_no_defence_lets_the_lans_show_on_the_wan(driver, tmp_path):
    write_keys(tmp_path)
    extra = "CONGESTION delay, MIN_RATE 1Mbps, PROBES 2%, PACE 10ms, REORDER 5ms, LOSS_WINDOW 32"
    views, carried = [], []
    for kind in ("idle", "flooded"):
        for seed, site in enumerate("ab"):
            write_pcap(tmp_path / f"{site}.pcap", lan_traffic(kind, seed))
        graph = pair("wait 5s", extra=extra + ", REKEY 2s")
        carried += map(int, simulate(driver, tmp_path, graph, "b/unpad.data_bytes"))
        views.append([observed(tmp_path / f"{site}-wan.pcap") for site in "ab"])
    assert views[0] == views[1]
    assert carried[0] == 0 and carried[1] > 1_500_000


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ("TFCPace(1ms)", "DELAY must be 0, or from 2ms"),
        ("e :: SurelinkESP(LOSS_WINDOW 24)", "a power of two"),
        ("e :: SurelinkESP(LOSS_WINDOW 256)", "a power of two"),
        ("e :: SurelinkESP(LOSS_WINDOW 16)", "needs a TFCPad"),
        ("e :: SurelinkESP(MIN_PACKET_SIZE 100)", "MIN_PACKET_SIZE must be"),
    ],
)
def test_bad_arguments(driver, tmp_path, element, message):
    way_in = "Idle -> [1]e[1] -> Discard;" * ("ESP" in element)
    graph = f"{PRELUDE} Idle -> {element} -> Discard; {way_in} DriverManager(stop)"
    result = attempt(driver, tmp_path, "-e", graph)
    assert result.returncode != 0 and message in result.stderr
