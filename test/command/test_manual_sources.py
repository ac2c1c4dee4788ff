"""The manual sends its readers to source files, which must be there, and to graphs that run."""

import re
import shlex
import subprocess

from lab.capture import read_pcap, write_pcap
from support.graphs import ROOT, attempt, frames, ip_packet
from support.manual import first_example
from surelink import drivers

FOLDERS = "compat|configs|core|driver|elements|examples|ppm|scripts|surelink|test"


def test_the_files_that_the_manual_names_exist():
    named = {
        (page.name, path)
        for page in (ROOT / "docs").glob("*.md")
        for path in re.findall(rf"`((?:{FOLDERS})/[\w./-]*)[` ]", page.read_text())
    }
    assert len(named) > 50
    assert {(page, path) for page, path in named if not (ROOT / path).exists()} == set()


def test_the_drivers_example_counts_its_packets(driver, tmp_path):
    (line,) = re.findall(r"^surelink-driver (.*)", (ROOT / "docs/driver.md").read_text(), re.M)
    done = attempt(driver, tmp_path, *shlex.split(line))
    assert (done.returncode, done.stdout.strip()) == (0, "3")


def test_the_first_composed_graph_prints_its_packets(click, tmp_path):
    graph = first_example("composing") + "DriverManager(wait 1s, stop)"
    done = attempt(click, tmp_path, "--simtime", "-e", graph)
    assert done.returncode == 0 and done.stderr.count("10.1.0.2.9 > 10.2.0.2.9") == 3


def test_the_packets_journey_ends_as_it_began(tmp_path):
    (tmp_path / "build").symlink_to(drivers.build_folder())
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    packets = [ip_packet(size) for size in (60, 1500)]
    write_pcap(tmp_path / "lan.pcap", frames(packets))
    subprocess.run(["bash", "-ec", first_example("packet-journey")], cwd=tmp_path, check=True)
    assert [frame.data for frame in read_pcap(tmp_path / "out.pcap")] == packets
