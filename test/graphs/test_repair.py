"""TFCRepair and PathBond, in simulated time."""

import ctypes
import ctypes.util
import re
import struct

import pytest

from lab.capture import read_pcap, write_pcap
from support.graphs import drop_counts, frames, ip_packet, simulate, write_keys
from support.multipath import sites
from support.pairs import lan_traffic, observed, pair

FULL = "REKEY 2s, PROBES 2%, CONGESTION off"


def losing(switch, kept="97ms"):
    once = f"wait {kept}, write {switch}.switch -1, wait 6ms, write {switch}.switch 0"
    return f"Script(wait 0.5s, {', '.join([once] * 60)});"


def lossy_pair(extra=FULL, extra_b=None):
    graph = pair("wait 7s", extra, extra_b, link="{x}_link :: Switch")
    return losing("a_link") + losing("b_link", kept="131ms") + graph


@pytest.fixture
def folder(tmp_path):
    write_keys(tmp_path)
    write_pcap(tmp_path / "b.pcap", [])
    return tmp_path


def offer(folder, count, gap, size=1000):
    """From 1 s on, when the paths are up; the first packet only marks the start."""
    packets = [ip_packet(size, i) for i in range(count)]
    timed = frames([ip_packet(20)] * round(1 / gap) + packets, gap)
    write_pcap(folder / "a.pcap", timed[:1] + timed[-count:])
    return packets


def received(folder):
    return [frame.data for frame in read_pcap(folder / "b-lan.pcap") if frame.size > 20]


ALONE = """
    a :: TFCRepair; b :: TFCRepair;
    FromDump(a.pcap, TIMING true) -> Queue -> TFCPad(200) -> a -> SlotScheduler(2Mbps)
      -> UDPIPEncap(192.0.2.1, 1, 192.0.2.2, 2) -> ToDump(wan.pcap, ENCAP IP, SNAPLEN 0)
      -> link :: Switch -> Strip(28) -> [1]b[1] -> TFCUnpad -> ToDump(b-lan.pcap, ENCAP IP);
    Idle -> Queue -> TFCPad(200) -> b -> SlotScheduler(2Mbps) -> [1]a[1] -> Discard;
    DriverManager(wait 5s, stop)"""


def test_it_works_alone_and_its_codes_are_as_the_wire_page_says(driver, folder):
    packets = offer(folder, 600, 0.005, 300)
    counts = simulate(driver, folder, losing("link") + ALONE, "b.decoded", "b.given_up")
    assert received(folder) == packets and int(counts[0]) > 30 and counts[1] == "0"

    isal, symbols, checked = ctypes.CDLL(ctypes.util.find_library("isal")), {}, 0
    for cell in (frame.data[28:] for frame in read_pcap(folder / "wan.pcap")):
        kind, turn, number, length, span = struct.unpack_from("!BxHIxxHB", cell)
        assert len(cell) == 216
        if kind & 3 == 1:
            symbols[number] = cell[16 : 16 + length]
        elif kind & 3 == 3:
            checked, total = checked + 1, 0
            for covered in ((number - 1 - i) % 2**32 for i in range(span)):
                z = (turn << 32 | covered) * 0x9E3779B97F4A7C15 % 2**64
                z = (z ^ z >> 32) * 0x9E3779B97F4A7C15 % 2**64
                total ^= isal.gf_mul(1 + (z >> 32) % 255, symbols[covered][40]) & 255
            assert cell[16 + 40] == total
    assert checked > 100


def test_rubbish_is_a_counted_drop(driver, folder):
    graph = r"""InfiniteSource(\<82 00 0000 00000000 0000 ffff 00000000>, 5)
                  -> [1]r :: TFCRepair [1] -> Discard;
                Idle -> Queue -> TFCPad(100) -> r -> SlotScheduler(1Mbps) -> Discard;
                DriverManager(wait 1s, stop)"""
    assert drop_counts(*simulate(driver, folder, graph, "r.drop_details")) == {"bad_repair": 5}


def test_a_path_loses_nothing_across_rekeys_and_its_feedback_sees_the_loss(driver, folder):
    packets = offer(folder, 1200, 0.004)
    lost, before, after = simulate(
        driver, folder, lossy_pair(), "a/feedback.lost", "b/repair.lost", "b/unpad.lost"
    )
    assert received(folder) == packets
    assert int(lost) > 100 and abs(int(lost) - int(before)) < 5 and after == "0"


def test_the_wan_is_the_same_whatever_is_repaired(driver, folder):
    views, codes = [], []
    for kind in ("idle", "bursty", "flooded"):
        for seed, site in enumerate("ab"):
            write_pcap(folder / f"{site}.pcap", lan_traffic(kind, seed))
        graph = lossy_pair("REKEY 2s, CONGESTION delay")
        codes += map(int, simulate(driver, folder, graph, "a/repair.codes_sent"))
        views.append([observed(folder / f"{site}-wan.pcap") for site in "ab"])
    assert views[0] == views[1] == views[2]
    assert codes[0] == 0 and min(codes[1:]) > 20


@pytest.mark.parametrize("at_b, state", [("REPAIR off", "off"), ("LOSS_WINDOW 8", "unused")])
def test_it_needs_both_ends(driver, folder, at_b, state):
    packets = offer(folder, 1200, 0.004)
    graph = lossy_pair(FULL, f"{FULL}, {at_b}")
    assert simulate(driver, folder, graph, "a/repair.state", "b/repair.state") == ["unused", state]
    assert set(received(folder)) < set(packets) and len(received(folder)) > 800


def test_a_time_out_that_is_written_to_the_unpad_binds_the_repair(driver, folder):
    offer(folder, 10, 0.004)
    graph = pair("write b/unpad.timeout 5ms, wait 1s", FULL)
    assert simulate(driver, folder, graph, "a/repair.timeout", "b/repair.timeout") == [
        "",
        "0.005000",
    ]


def bonded(script, arguments="", sites_that_bond="ab"):
    graph = sites(2, congestion="off")
    for x in sites_that_bond:
        graph = re.sub(rf"({x}\d :: )SurelinkPath", r"\1SurelinkBondedPath", graph)
        graph = graph.replace(
            f"{x}_split :: ConsistentHashSplit",
            f"{x}_queue :: TFCQueue -> {x}_bond :: PathBond({arguments}) -> TFCUnpad -> {x}_lan",
        )
        for n in (0, 1):
            graph = graph.replace(f"{x}_split[{n}]", f"{x}_bond[{n + 1}]")
            graph += f"{x}{n}[2] -> [{n + 1}]{x}_bond;"
    return graph + f"DriverManager({script}, stop)"


def test_one_flow_fills_both_paths_of_a_bond(driver, folder):
    packets = offer(folder, 1700, 0.0024)  # 3.3 Mbit/s, over two paths of 2
    (shares,) = simulate(driver, folder, bonded("wait 6s"), "a_bond.shares")
    assert received(folder) == packets and shares == "0.500000 0.500000"


@pytest.mark.parametrize("path, arguments", [(0, ""), (1, ""), (0, "BACKUPS 2")])
def test_a_cut_loses_nothing(driver, folder, path, arguments):
    packets = offer(folder, 100, 1 / 23, size=2000)
    script = f"wait 3s, write a{path}_link.switch -1, write b{path}_link.switch -1, wait 3s"
    resent, *lost = simulate(
        driver,
        folder,
        bonded(script, arguments),
        "b_bond.resent",
        "b_bond.given_up",
        "a_queue.drops",
    )
    assert lost == ["0", "0"]
    assert received(folder) == packets and int(resent) > 0


def test_a_bonds_backup_carries_nothing_while_another_path_is_good(driver, folder):
    packets = offer(folder, 400, 0.01)
    (data,) = simulate(driver, folder, bonded("wait 6s", "BACKUPS 2"), "a_bond.data_bytes")
    assert received(folder) == packets and int(data.split()[1]) <= 20


def test_a_peer_that_does_not_bond_is_still_served(driver, folder):
    packets = offer(folder, 400, 0.01)
    write_pcap(folder / "b.pcap", read_pcap(folder / "a.pcap"))
    assert simulate(driver, folder, bonded("wait 6s", "", "a"), "a_bond.state") == ["unused"]
    assert received(folder) == packets
    assert [f.data for f in read_pcap(folder / "a-lan.pcap") if f.size > 20] == packets


def test_a_bonds_wan_is_the_same_whatever_the_lans_do(driver, folder):
    views = []
    for kind in ("idle", "flooded"):
        write_pcap(folder / "a.pcap", lan_traffic(kind, 1))
        simulate(driver, folder, losing("a0_link") + bonded("wait 5s"))
        views.append([observed(folder / f"{x}{n}.pcap") for x in "ab" for n in (0, 1)])
    assert views[0] == views[1]
