"""The experiments that repeat the papers' evaluations, and the page that lists them."""

import json
import math
import os
import re
import subprocess
import sys

import pytest

from lab import plugins
from lab.bench import in_memory
from lab.network import Network
from lab.unpadded import zero_loss
from lab.unpadded.trial import ESP, HOST_B, IP, UnpaddedTrial
from support.graphs import ROOT
from support.manual import first_example
from surelink import process


def test_the_pages_commands_name_experiments_and_cases_that_exist():
    page = (ROOT / "docs/papers.md").read_text()
    commands = set(re.findall(r"\| `([a-z_]+)(?: --case '([^']+)')?` \|", page))
    assert len(commands) > 10
    for name, case in commands:
        source = (ROOT / f"scripts/lab/experiments/{name}.py").read_text()
        assert name in plugins.names("experiments") and case in source


def link(capacity, source=math.inf):
    def offer(rate):
        rate = min(rate, source)
        return zero_loss.Outcome(rate, lost=int(rate > capacity))

    return offer


@pytest.mark.parametrize("capacity", [40, 333, 999])
def test_the_search_ends_just_below_what_a_link_carries(capacity):
    assert 0.94 * capacity <= zero_loss.search(link(capacity), ceiling=1000) <= capacity


def test_the_search_reports_only_a_rate_that_was_sent_and_lost_nothing():
    assert zero_loss.search(link(500, source=200), ceiling=1000) == 200
    assert math.isnan(zero_loss.search(link(1), ceiling=1000))


@pytest.mark.slow
@pytest.mark.parametrize(("share", "least", "most"), [("0.01%", 1, 1.05), ("100%", 1.95, 2.05)])
def test_the_timed_graph_delivers_its_packets_and_acks_its_probes(
    driver, tmp_path, share, least, most
):
    *_, graph = plugins.load("experiments", "processing_delay").graphs(64, 10_000, share)
    graph = graph.replace("route[0] -> Discard", "route[0] -> arrived :: Counter -> Discard")
    graph += "; DriverManager(pause, print arrived.count, print esp.opened)"
    child = in_memory.Runner(driver.name, tmp_path).start(graph)
    arrived, opened = map(int, child.communicate(timeout=60)[0].split())
    assert arrived == 10_000 and least <= opened / arrived <= most


@pytest.mark.slow
@pytest.mark.alone
def test_the_source_counts_exactly_what_is_lost(namespaces, either_driver):
    with Network() as network:
        trial = UnpaddedTrial(network, either_driver.name)
        trial.hosts[0].ip("link set dev gateway_a gso_max_segs 1")
        with trial.running(IP):
            source = zero_loss.Source(*trial.hosts, HOST_B, network.cleanup)
            assert source.offer({64: 7, 576: 4, 1400: 1}, 1000, 0.1).lost == 0
        with trial.running(ESP):
            network["router"].sysctl("net.ipv4.ip_forward", 0)
            assert source.offer({64: 1}, 1, 0.001).lost == zero_loss.BURST


@pytest.fixture
def experiment(namespaces, either_driver, tmp_path):
    """Runs one briefly. Returns its medians by case, and the names of its own plots."""

    def run(name, *cases):
        child = subprocess.run(
            [sys.executable, "-m", "lab.experiment", name, "--runs=1", "--time-scale=0.05"]
            + [f"--driver={either_driver.name}", f"--output={tmp_path}"]
            + [f"--case={case}" for case in cases],
            env={**os.environ, "PYTHONPATH": str(ROOT / "scripts")},
            capture_output=True,
            text=True,
            preexec_fn=process.die_with_parent(),
        )
        assert child.returncode == 0, child.stdout + child.stderr
        results = json.loads((tmp_path / f"{name}.json").read_text())["cases"]
        medians = {
            case: {figure: values["median"] for figure, values in result["figures"].items()}
            for case, result in results.items()
        }
        drawn = {path.stem.removeprefix(f"{name}-") for path in tmp_path.glob("*.png")}
        return medians, {plot for plot in drawn if not plot.startswith(("bars", "time"))}

    return run


@pytest.mark.slow
@pytest.mark.alone
def test_all_four_set_ups_carry_tcp_over_the_one_link(experiment):
    medians, plots = experiment(first_example("papers").split()[1], "100 Mbit/s")
    for name in ("IP", "ESP", "probing", "hashing"):
        assert medians["100 Mbit/s"][f"{name}, Mbit/s"] > 0
    assert plots == {"goodput", "cpu"}


@pytest.mark.slow
@pytest.mark.alone
def test_the_overhead_is_that_of_the_headers(experiment):
    medians, plots = experiment("padding_cost", "IP", "ESP")
    assert medians["IP"]["overhead, %"] < 2 < medians["ESP"]["overhead, %"] < 10
    assert plots == {"table"}


@pytest.mark.slow
@pytest.mark.alone
def test_a_stream_goes_through_real_moves_and_handshakes(experiment):
    medians, plots = experiment("resuming")
    (figures,) = medians.values()
    assert figures["Surelink moves, the hub's moves"] > 0
    assert figures["Surelink rekeys, the hub's handshakes"] > 1
    assert figures["Surelink moves, lost to 5"] < 500
    assert plots == {"loss"}
