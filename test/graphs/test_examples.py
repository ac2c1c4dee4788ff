"""The example of each main element, and our elements among stock ones. These need full Click."""

import json
import subprocess
import sys

import pytest

from lab.capture import read_pcap, write_pcap
from lab.loopback import router
from lab.node import wait_for
from support.decoders import logged_keys, scapy_open
from support.graphs import ROOT, attempt, frames, ip_packet, simulate, write_keys
from surelink import process


def example(click, folder, name, *variables):
    """What it prints, by label; and its complaints."""
    done = attempt(click, folder, "--simtime", ROOT / f"configs/example-{name}.click", *variables)
    assert done.returncode == 0, done.stderr
    rows = (line.rpartition(": ") for line in done.stdout.splitlines())
    return {label: value for label, _, value in rows}, done.stderr.splitlines()


def test_tfcpad(click, tmp_path):
    assert example(click, tmp_path, "tfcpad") == ({"bytes a cell": "500", "packets back": "60"}, [])


def test_modegovernor(click, tmp_path):
    printed, _ = example(click, tmp_path, "modegovernor")
    assert (printed["seconds a token"], printed["changes"]) == ("22.600000", "5")


def test_slotscheduler(click, tmp_path):
    assert example(click, tmp_path, "slotscheduler") == (
        {"bit/s": "800000", "bit/s then": "1600000"},
        [],
    )


def test_congestionfeedback(click, tmp_path):
    printed, _ = example(click, tmp_path, "congestionfeedback")
    rates = [int(rate.removesuffix("bps")) for rate in printed.values()]
    assert rates == pytest.approx([5e6, 2e6], rel=0.2)


def test_consistenthashsplit(click, tmp_path):
    printed, complaints = example(click, tmp_path, "consistenthashsplit")
    counts = [int(word) for value in printed.values() for word in value.split()]
    assert complaints == [] and counts == pytest.approx([2000, 1000, 1000, 2667, 0, 1333], rel=0.15)


def test_surelinkesp(click, tmp_path):
    printed, wan = example(click, tmp_path, "surelinkesp")
    assert printed == {"answers": "5"}
    assert [line.rpartition(": ")[2].split()[0] for line in wan] == ["udp", "ip-proto-50"] * 5


@pytest.mark.slow
def test_stealthsampler_and_the_monitor_around_stock_encapsulation(click, tmp_path):
    write_keys(tmp_path)
    graph = ROOT / "configs/example-stealthsampler.click"
    report = tmp_path / "report.json"

    def figures():
        found = json.loads(report.read_text()) if report.exists() else {}
        return found if found and found["a/sampler"]["probes"] > 1500 else None

    with router(click, tmp_path, "r", graph, "KEY=a.key", "SHARE=100%", "SECONDS=600") as handlers:
        monitor = subprocess.Popen(
            [sys.executable, "-m", "ppm", "monitor", tmp_path / "r.sock", "--report", report]
        )
        try:
            found = wait_for(figures, "enough probes")
        finally:
            assert process.stop(monitor) == 0
        assert handlers.read("a/sampler.verdict") == "lossy"
    assert found["a/sampler"]["loss"] == pytest.approx(0.2, abs=0.05)  # five standard deviations
    assert found["b/sampler"]["lost"] == 0 < found["b/sampler"]["probes"]
    assert found["a/sampler"]["rtt"] > 0.0395  # test_probing.py has the figure, in simulated time


def test_scapy_opens_protocol_50_and_packets_need_no_room_or_annotations(click, tmp_path):
    """The packets are shared, and have an Ethernet header and no room at their ends."""
    write_keys(tmp_path)
    packets = [ip_packet(60 + 7 * i, i) for i in range(20)]
    write_pcap(tmp_path / "in.pcap", frames(packets, gap=0.01))
    key = bytes(range(36))
    share = "Tee[1] -> Queue -> Idle"
    graph = f"""
        elementclass Shared {{ input -> t :: {share}; t[0] -> output }}
        elementclass Bare {{ input -> Shared -> Queue -> Unqueue -> output }}
        FromDump(in.pcap, TIMING true) -> EtherEncap(0x800, 2:0:0:0:0:1, 2:0:0:0:0:2)
            -> MarkIPHeader(14) -> copies :: Tee;
        copies[0] -> ToDump(untouched.pcap, SNAPLEN 0);
        copies[1] -> esp :: SurelinkESP -> IPEncap(50, 192.0.2.1, 192.0.2.2)
            -> ToDump(50.pcap, ENCAP IP)
            -> StripIPHeader -> Bare -> [1]esp[1] -> CheckIPHeader -> ToDump(esp.pcap, ENCAP IP);
        copies[2] -> ConsistentHashSplit -> TFCQueue -> TFCPad(100) -> SlotScheduler(1Mbps)
            -> Shared -> f :: CongestionFeedback(off) -> Shared
            -> a :: StealthSampler(KEY_FILE a.key)
            -> Bare -> [1]b :: StealthSampler(KEY_FILE a.key)[1] -> Shared -> [1]f[1] -> Shared
            -> TFCUnpad -> ToDump(stack.pcap, ENCAP IP);
        Idle -> b -> Bare -> [1]a[1] -> Discard;
        DriverManager(write esp.install_out 999 {key.hex()}, write esp.install_in 999 {key.hex()},
                      wait 1s, stop)"""
    command = ["--simtime", "-e", "require(surelink);" + graph]
    done = attempt(click, tmp_path, *command)
    assert done.returncode == 0, done.stderr
    for name in ("esp", "stack"):
        assert [frame.data for frame in read_pcap(tmp_path / f"{name}.pcap")] == packets
    assert all(packet in (tmp_path / "untouched.pcap").read_bytes() for packet in packets)
    sealed = [frame.data for frame in read_pcap(tmp_path / "50.pcap")]
    assert {data[9] for data in sealed} == {50}
    assert [scapy_open(data[20:], {999: key}) for data in sealed] == [(4, p) for p in packets]


def test_a_shaper_and_a_sampler_work_inside_plain_esp(driver, tmp_path):
    write_keys(tmp_path)
    packets = [ip_packet(60 + 7 * i, i) for i in range(20)]
    write_pcap(tmp_path / "in.pcap", frames(packets, gap=0.01))
    graph = """e :: SurelinkESP(SELF_KEYED true, KEYLOG keys); f :: SurelinkESP(SELF_KEYED true);
        a, b :: StealthSampler(KEY_FILE a.key);
        FromDump(in.pcap, TIMING true) -> t :: Tee -> Queue -> TFCPad(200) -> Unqueue(LIMIT 1)
            -> UDPIPEncap(192.0.2.1, 9, 192.0.2.2, 9) -> e -> ToDump(wan.pcap, ENCAP IP)
            -> [1]e[1] -> Strip(28) -> u :: TFCUnpad -> Discard;
        t[1] -> a -> UDPIPEncap(192.0.2.1, 9, 192.0.2.2, 9) -> f -> [1]f[1] -> Strip(28)
            -> [1]b[1] -> ToDump(out.pcap, ENCAP IP);
        Idle -> b -> [1]a[1] -> Discard; DriverManager(wait 1s, stop)"""
    assert simulate(driver, tmp_path, graph, "u.count", "u.drops", "a.state") == ["1", "0", "up"]
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == packets
    (sealed,) = read_pcap(tmp_path / "wan.pcap")
    assert scapy_open(sealed.data, logged_keys(tmp_path / "keys"))[0] == 4


def test_feedback_numbers_cells_so_that_a_loss_splices_no_packets(click, tmp_path):
    packets = [ip_packet(192, i) for i in range(500)]
    write_pcap(tmp_path / "in.pcap", frames(packets, gap=0.001))
    graph = """RandomSeed(1); FromDump(in.pcap, TIMING true) -> Queue(1000) -> TFCPad(100)
        -> SlotScheduler(2Mbps) -> f :: CongestionFeedback(off) -> RandomSample(DROP 0.2)
        -> [1]f[1] -> u :: TFCUnpad -> ToDump(out.pcap, ENCAP IP); DriverManager(wait 1s, stop)"""
    (lost,) = simulate(click, tmp_path, graph, "u.lost")
    arrived = [frame.data for frame in read_pcap(tmp_path / "out.pcap")]
    assert int(lost) > 200 and len(arrived) > 200 and set(arrived) <= set(packets)
