"""Files that the release read or wrote. record.py says how those in files/ were made."""

import re
import sys

import pytest

from lab.capture import read_pcap
from ppm import ringlog
from release import graphs, history, written
from support.decoders import logged_keys
from surelink import cli


@pytest.fixture
def folder(tmp_path):
    return written.copy_to(tmp_path)


@pytest.fixture
def surelink(folder, monkeypatch, capsys):
    """Runs the command in that folder, and returns its output."""
    monkeypatch.chdir(folder)

    def run(*words):
        assert cli.main(list(words)) == 0
        return capsys.readouterr().out

    return run


def test_a_private_key_has_the_same_public_key(folder, either_driver):
    private, public = ((folder / name).read_text() for name in ("a.key", "a.pub"))
    assert history.run(sys.executable, "-m", "surelink", "pubkey", input=private) == public
    graph = graphs.ELEMENTS["SurelinkKeys"].graph.replace("@", "e :: SurelinkKeys(a.key)")
    assert graphs.ask(either_driver, folder, graph, ["e.public_key"]) == {
        "e.public_key": public.strip()
    }


@pytest.mark.parametrize("name", ["site", "inline", "standby"])
def test_a_conf_file_passes_the_check(surelink, name):
    assert surelink("check", f"{name}.conf").startswith(f"{name}.conf: ok")


@pytest.mark.parametrize("whose", ["the release's", "today's"])
def test_the_graph_of_a_conf_file_loads(source, folder, surelink, driver, network, whose):
    words = ("graph", "site.conf")
    if whose == "today's":
        graph = surelink(*words)
    else:
        graph = history.python("-m", "surelink", *words, cwd=folder)
    (folder / "site.click").write_text(graph)
    network.add("gateway")
    node = network["gateway"]
    graphs.add_devices(node)
    command = (driver.executable, "-q", "site.click")
    done = node.run(*command, check=False, cwd=folder, env=driver.environment)
    assert done.returncode == 0, done.stderr


def test_a_usage_file_keeps_its_count(folder, driver):
    stored = dict(re.findall(r"^(\w+) (\d+)$", (folder / "usage").read_text(), re.M))
    assert int(stored["bytes"]) > 0
    assert graphs.ask(driver, folder, written.CAPPED, ["cap.used", "cap.until"]) == {
        "cap.used": stored["bytes"],
        "cap.until": stored["until"],
    }


@pytest.mark.parametrize("name", ["probes", "acks"])
def test_a_ring_log_has_the_same_entries(folder, recorded, name):
    layout = (ringlog.PROBE, ringlog.Probe) if name == "probes" else (ringlog.ACK, ringlog.Ack)
    batch = ringlog.Reader(*layout).feed((folder / f"{name}.bin").read_bytes())
    then = recorded["ring logs"][name]
    assert len(batch.entries) == len(then) > 0
    for entry, fields in zip(batch.entries, then, strict=True):
        assert {field: getattr(entry, field) for field in fields} == fields


def test_a_key_log_opens_the_releases_cells_and_grows_in_the_same_format(folder, driver):
    before = (folder / "keys.log").read_text()
    spi = int.from_bytes(read_pcap(folder / "wan.pcap")[-1].data[28:32], "big")
    key = logged_keys(folder / "keys.log")[spi].hex()
    graph = """e :: SurelinkESP(KEYLOG keys.log); Idle -> e -> Discard;
        wan :: FromDump(wan.pcap, TIMING true, ACTIVE false) -> Strip(28) -> [1]e[1] -> TFCUnpad
            -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0)"""
    script = f"write e.install_in {spi} {key}, write wan.active true, wait 5s"
    graphs.ask(driver, folder, graph, [], script)
    assert [frame.data for frame in read_pcap(folder / "out.pcap")] == written.CAPTURED
    (line,) = (line for line in before.splitlines(keepends=True) if key in line)
    assert (folder / "keys.log").read_text() == before + line
