"""The benchmark and the soak test measure what they say. No figure here is a target."""

import json
import subprocess
from array import array

import pytest

from lab.bench import comparison, in_memory
from lab.bench.results import Results
from lab.soak import wiretap
from lab.soak.__main__ import soak
from lab.soak.transfers import MARKER
from support.graphs import ROOT, ip_packet


def lab(module, *arguments):
    command = [ROOT / "scripts/python", "-m", f"lab.{module}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_cell_takes_memory_from_the_heap(driver):
    with in_memory.runner(driver.name) as run:
        assert abs(in_memory.allocations_per_cell(run, seconds=0.05)) < 0.001


def test_ratios_are_taken_run_by_run():
    results = Results()
    for ours, theirs in ((2, 1), (30, 10), (8, 2)):
        results.add("we", {"TCP, Gbit/s": ours})
        results.add("they", {"TCP, Gbit/s": theirs})
    results.add_ratio("TCP, Gbit/s", "we", "they")
    assert results.rows()[-1] == {"figure": "TCP, times they's", "subject": "we", "median": 3} | {
        "least": 2,
        "most": 4,
        "runs": [2, 3, 4],
    }


@pytest.mark.parametrize("spoilt", [None, 6e8, 1.2e9])
def test_the_search_finds_the_rate_beyond_which_goodput_falls(spoilt):
    def goodput(level):
        return 0 if level == spoilt else min(level, 4e9 - level) * comparison.ONE_WAY.full

    assert comparison.best_level(comparison.ONE_WAY, goodput) == pytest.approx(
        2e9, rel=comparison.STEP - 1
    )


@pytest.mark.slow
@pytest.mark.alone
def test_the_benchmark_reports_goodput_below_the_wire_rate(namespaces, tmp_path):
    table = lab(
        *("benchmark", "--case", "tunnels", "--tunnel", "relaxed", "--driver", "embedded"),
        *("--load", "equal", "--rate", "20Mbps", "--runs", 1, "--seconds", 2),
        *("--json", tmp_path / "out.json"),
    )
    report = json.loads((tmp_path / "out.json").read_text())
    figures = {row["figure"]: row["median"] for row in report["cases"]["tunnels"]}
    assert all(name in table for name in figures) and report["setting"]["kernel"] in table
    assert 0 < figures[comparison.EQUAL.figure] < 0.022


def test_the_wiretap_would_notice(tmp_path):
    outer = bytes([0x45, *bytes(11), 192, 0, 2, 1, 192, 0, 2, 2])
    packets = (outer, outer + MARKER, ip_packet(60), ip_packet(60, version=6))
    assert list(map(wiretap.is_plaintext, packets)) == [False, True, True, True]
    (tmp_path / "log").write_text(
        "".join(f",,,0x{spi},,{key}\n" for spi, key in ("1a", "2a", "3b"))
    )
    taps = [
        {1: array("Q", [1, 2]), 3: array("Q", [1, 2])},
        {2: array("Q", [2]), 4: array("Q", [9])},
    ]
    assert wiretap.repeated_nonces(taps, [tmp_path / "log"]) == 2


@pytest.mark.slow
@pytest.mark.alone
def test_a_short_soak(namespaces):
    figures, wrong = soak("embedded", 6, 0.2, seed=1)
    assert set(wrong) <= {"MB of memory, last third"}  # which has not settled yet
    assert figures["whole transfers"] > 0
