"""The testbed and the experiments, as a researcher uses them."""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import pytest

from lab.capture import Capture, read_pcap
from lab.network import Network
from lab.node import LabError, wait_for
from lab.traffic import Ping, transfer
from lab.wire import read_trace
from support.graphs import ROOT
from support.manual import first_example
from surelink import process

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("namespaces")]
NAME = f"test{os.getpid()}"
children = []


@pytest.fixture(autouse=True)
def leave_nothing_running():
    """Even after a failure or a time-out. A detached testbed would outlive the test run."""
    yield
    while children:
        process.stop(children.pop())
    lab("testbed", "--name", NAME, "down").communicate()


def lab(module, *arguments, **options):
    child = subprocess.Popen(
        [sys.executable, "-m", f"lab.{module}", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "scripts"), **options.pop("env", {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=process.die_with_parent(),
        **options,
    )
    children.append(child)
    return child


def command(*arguments, status=0, **options):
    child = lab("testbed", "--name", NAME, *arguments, **options)
    output = child.communicate()[0]
    assert child.returncode == status, output
    return output


def processes_in(namespaces):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        try:
            found += [link] if os.readlink(link) in namespaces else []
        except OSError:
            continue
    return found


def wait_until_ended(processes):
    """Not until the namespaces are empty, since the kernel gives their numbers to new ones."""
    wait_for(lambda: not any(map(os.path.exists, processes)), "the nodes' processes to end")


def test_the_manuals_first_commands():
    lines = [line.split() for line in first_example("testbed").splitlines()]
    assert {words[0] for words in lines} == {"scripts/testbed"}
    *_, ping, rate, _ = [command(*words[1:]) for words in lines]
    assert float(re.search(r"= ([\d.]+)/", ping)[1]) > 40 and rate.endswith("bps\n")


def test_a_session(driver, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    settings = ("--set", "CONGESTION=off", "--set", "gateway_a:RATE_C=1Mbps")
    output = command(
        "up", "--detach", "--driver", driver.name, *settings, env={"TMPDIR": str(scratch)}
    )
    try:
        assert "10Mbps, queue 20" in output
        assert "is up; take it down" in command("up", "-d", status=1)
        assert command("handler", "gateway_a", "c/scheduler.current_rate") == "1000000bps\n"

        command(
            "link", "router_b", "router_a", "--delay", "30ms", "--rate", "20Mbps", "--queue", 50
        )
        assert "20Mbps, queue 50, delay 30ms" in command("show")
        ping = command("exec", "host_a", "ping", "-c5", "-i0.05", "10.2.0.2")
        assert float(re.search(r"= ([\d.]+)/", ping)[1]) > 60

        def captured_sizes():
            command("capture", "router_b", "gateway_c", tmp_path / "c.pcap", "--seconds", 0.3)
            return {f.size for f in read_pcap(tmp_path / "c.pcap") if f.udp_payload}

        assert wait_for(captured_sizes, "cells in a capture") == {1460}

        assert "no link from" in command("link", "host_a", "host_b", "--loss", "1%", status=1)
        assert "no node" in command("exec", "host_c", "true", status=1)
        command("exec", "host_b", "sh", "-c", "exit 7", status=7)
        command("exec", "host_b", "sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 &")
        nodes = ("host_b", "gateway_a", "gateway_c")
        inside = {command("exec", n, "readlink", "/proc/self/ns/net").strip() for n in nodes}
        processes = processes_in(inside)
        assert len(processes) == 3
        recording = lab(
            "testbed", "--name", NAME, "capture", "router_a", "router_b", tmp_path / "w"
        )
        wait_for((tmp_path / "w").exists, "the capture")
        command("exec", "host_a", "ping", "-c5", "-i0.1", "10.2.0.2")
    finally:
        command("down")
    assert recording.wait() == 0 and read_pcap(tmp_path / "w")
    wait_until_ended(processes)
    assert list(scratch.iterdir()) == []
    assert "no testbed is up" in command("show", status=1)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_topology_of_ones_own_leaves_no_process_however_it_ends(tmp_path, how):
    (tmp_path / "mine.py").write_text("from lab.topologies.two_sites import build, gateways\n")
    server = lab(
        "testbed", "--name", NAME, "up", tmp_path / "mine.py", env={"TMPDIR": str(tmp_path)}
    )
    assert any("is up" in line for line in server.stdout)
    inside = {command("exec", "gateway_b", "readlink", "/proc/self/ns/net").strip()}
    processes = processes_in(inside)
    assert processes
    server.send_signal(how)
    assert server.wait() == (0 if how == signal.SIGINT else -how)
    wait_until_ended(processes)
    assert how == signal.SIGKILL or not list(tmp_path.glob("lab-*"))


def burst(network, count):
    """Sends full frames from a to b. Returns how many arrive, and the seconds until the last was
    sent and until the link was empty again."""
    with (
        network["a"].socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        network["b"].socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        receiver.bind(("192.0.2.2", 0))
        arrived, began = [], time.monotonic()
        for _ in range(count):
            sender.sendto(bytes(1472), receiver.getsockname())
        sending = time.monotonic() - began

        def is_empty():
            """The link keeps order, so nothing comes after an empty datagram that follows."""
            sender.sendto(b"", receiver.getsockname())
            while select.select([receiver], [], [], 0.002)[0]:
                arrived.append(receiver.recv(2000))
            return b"" in arrived

        wait_for(is_empty, "the end of the burst")
        return arrived.index(b""), sending, time.monotonic() - began


def test_what_a_link_does_to_packets():
    frame_time = 0.012  # at 1 Mbit/s; the link makes room at that pace, however slow the sender is
    with Network() as network:
        network.add("a", "b")
        network.link("a", "b", "192.0.2", "2001:db8", offload=False)
        assert burst(network, 1)[0] == 1
        network.shape("a", "b", one_way=True, rate=1e6, queue=10)
        passed, sending, _ = burst(network, 40)
        assert 10 <= passed <= 13 + sending / frame_time
        network.shape("a", "b", one_way=True, queue=0)
        passed, _, in_all = burst(network, 40)
        assert 4 <= passed <= 6 + in_all / frame_time
        network.shape("a", "b", one_way=True, rate=0, loss=0.5)
        assert 10 <= burst(network, 80)[0] <= 70
        network.shape("a", "b", loss=0, delay=0.02)
        assert (
            min(wait_for(lambda: Ping(network["a"], "2001:db8::2", 5, 0.05).times(), "a ping"))
            >= 0.04
        )
        assert transfer(network["a"], network["b"], "192.0.2.2", bytes(200_000)) == bytes(200_000)


@pytest.mark.alone
def test_an_experiment_writes_json_and_plots(either_driver, tmp_path):
    options = (
        "--runs",
        1,
        "--time-scale",
        0.2,
        "--driver",
        either_driver.name,
        "--output",
        tmp_path,
    )
    child = lab("experiment", "--case", "two-way, loss, ten", *options)
    output = child.communicate()[0]
    assert child.returncode == 0, output
    assert "1/1" in output or "0/1" in output  # the progress bar
    (case,) = json.loads((tmp_path / "paper.json").read_text())["cases"].values()
    goodput = case["figures"]["goodput, Mbit/s"]
    assert goodput["paper"] == 3.99 and 0 < goodput["median"] < 10
    assert set(case["last_run"]["Mbit/s"]) == {"A to B", "A to C"}
    assert {path.name for path in tmp_path.glob("*.png")} == {
        f"paper-{kind}.png" for kind in ("bars", "table", "time")
    }


def test_the_guides_experiment_and_one_on_three_paths_run(either_driver, tmp_path):
    options = (
        "--runs",
        1,
        "--time-scale",
        0.2,
        "--driver",
        either_driver.name,
        "--output",
        tmp_path,
    )
    files = (Path(__file__).parents[1] / "examples/experiment.py", "multipath")
    child = lab("experiment", *files, "--case", "delay", "--case", "next door", *options)
    output = child.communicate()[0]
    assert child.returncode == 0, output
    (thin,), (three,) = (
        json.loads((tmp_path / f"{name}.json").read_text())["cases"].values()
        for name in ("experiment", "multipath")
    )
    assert 0 < thin["figures"]["delivered, Mbit/s"]["median"] < 4.2
    assert list(three["last_run"]) == ["lost or late, %", "weight, %", "goodput, Mbit/s"]
    assert (tmp_path / "multipath-time.png").exists()


@pytest.mark.alone
def test_signals_cross_the_unpadded_tunnel_both_ways(namespaces, tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the signalling experiments need two CPUs")
    options = ("--runs", 1, "--time-scale", 0.02, "--driver", "embedded", "--output", tmp_path)
    cases = {"outbound": "timing, unpadded", "inbound": "order, unpadded"}
    running = {name: lab("experiment", name, "--case", c, *options) for name, c in cases.items()}
    for name, child in running.items():
        output = child.communicate()[0]
        assert child.returncode == 0, output
        (case,) = json.loads((tmp_path / f"{name}.json").read_text())["cases"].values()
        assert case["figures"]["bits right, %"]["median"] >= 70


@pytest.fixture
def network(namespaces):
    """Unlike the usual one, it has links that can be shaped."""
    with Network() as made:
        yield made


def arrivals(network, count, gap, **shape):
    """The numbered datagrams that cross a link of that shape, each with its time."""
    network.add("a", "b")
    network.link("a", "b", "192.0.2", "2001:db8", offload=False)
    network["a"].run("ping", "-c1", "192.0.2.2")
    network.shape("a", "b", one_way=True, **shape)
    with (
        network["a"].socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        Capture(network.port("b", "a")) as seen,
    ):
        for number in range(count):
            sender.sendto(number.to_bytes(2, "big") * 700, ("192.0.2.2", 9))
            time.sleep(gap)
        time.sleep(1)
    return [(frame.time, frame.udp_payload) for frame in seen.udp(outgoing=False)]


@pytest.mark.parametrize("in_order", [True, False])
def test_jitter_reorders_unless_it_is_told_not_to(network, in_order):
    cells = [data for _, data in arrivals(network, 200, 0.001, jitter=0.05, in_order=in_order)]
    assert len(cells) == 200 and (cells == sorted(cells)) == in_order


@pytest.mark.alone
def test_losses_come_in_bursts_and_damage_flips_one_bit(network):
    cells = [data for _, data in arrivals(network, 3000, 0.0002, loss=0.2, burst=4, damage=0.5)]
    numbers = [int.from_bytes(data[:2], "big") for data in cells]
    runs = [b - a - 1 for a, b in pairwise(numbers) if b > a + 1]
    assert 2100 < len(cells) < 2700 and 2.7 < sum(runs) / len(runs) < 5.5
    flips = [
        (int.from_bytes(d, "big") ^ int.from_bytes(d[:2] * 700, "big")).bit_count() for d in cells
    ]
    assert set(flips) == {0, 1} and 0.4 < sum(flips) / len(flips) < 0.6


def test_a_trace_sets_the_rate(network, tmp_path):
    (tmp_path / "trace").write_text("\ufeff10\r\n10\r\n\r\n20\r\n")  # 150 chances a second
    times = [at for at, _ in arrivals(network, 100, 0, trace=str(tmp_path / "trace"), queue=100)]
    assert len(times) == 100 and times[-1] - times[0] > 0.55


@pytest.mark.parametrize("text", ["", "0\n", "5\n3\n", "1.5\n", "-1\n", "1 2\n"])
def test_a_bad_trace_is_named(tmp_path, text):
    (tmp_path / "trace").write_text(text)
    with pytest.raises(LabError, match="trace"):
        read_trace(str(tmp_path / "trace"))
