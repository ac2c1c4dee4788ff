"""What `surelink selftest` makes of a capture, and of a file."""

import numpy as np
import pytest
from scapy.layers.inet import IP, UDP

from lab.capture import Frame, write_pcap
from support.graphs import PUBLIC, write_keys
from surelink import cli, config
from surelink.config import graph
from surelink.selftest import command, judgement, stand_in, trial
from surelink.selftest.plan import Plan

START, BITS, GAP = 1_700_000_000, 120, 0.002
CELL = bytes(
    IP(src="192.0.2.1", dst="192.0.2.2", len=1400) / UDP(dport=4500, len=1380) / (b"x" * 8)
)
RATE = round(8 * 1400 / GAP)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leak", "planted_us", "rate", "crossed", "status", "words"),
    [
        (0, 125, RATE, True, 0, "Nothing found"),
        (200e-6, 125, RATE, True, 1, "A leak"),
        (0, 1, RATE, True, 2, "planted leak was missed"),
        (0, 125, 2 * RATE, True, 2, "cannot carry"),
        (0, 125, RATE, False, 2, "did not get through"),
    ],
)
def test_the_verdict(tmp_path, leak, planted_us, rate, crossed, status, words):
    random = np.random.default_rng(1)
    message = random.integers(2, size=BITS)
    ones = np.repeat(message, round(0.2 / GAP))
    offsets = random.normal(500e-6, 20e-6, len(ones)) + ones * random.uniform(0, leak, len(ones))
    times = START + GAP * np.arange(len(ones)) + offsets
    write_pcap(tmp_path / "wan.pcap", (Frame(time, CELL, 1400) for time in times))
    plan = Plan(START, 0.2, BITS, {"flood": list(message)})
    found = judgement.judge(tmp_path / "wan.pcap", plan, [4500, 4501], planted_us, random)
    outcome = trial.Outcome(None, None, "", crossed)
    code, lines = command.report(found, outcome, rate, planted_us)
    assert code == status and words in lines[-1]


@pytest.fixture
def conf(tmp_path):
    write_keys(tmp_path)
    (tmp_path / "sl0.conf").write_text(
        "[Interface]\nPrivateKeyFile = a.key\nLead = 3ms\nKeyLogFile = log\nAddress = 10.9.0.1/24\n"
        f"[Peer]\nPublicKey = {PUBLIC['b']}\nAllowedIPs = 0.0.0.0/0\nRate = 200kbps\nSlot = 2ms\n"
        "LeakBudget = 1bps\nMinRate = 20kbps\nDataCap = 90GB\n"
        "[Path]\nEndpoint = vpn.example.org:4500\nDevice = eth7\nRate = 300kbps\n"
        "[Path]\nEndpoint = 203.0.113.9:4500\n"
    )
    return tmp_path / "sl0.conf"


def test_the_twin_has_the_rates_and_timing_but_nothing_else_of_the_file(conf, tmp_path_factory):
    twin = stand_in.make(config.load(conf), tmp_path_factory.mktemp("twin"))
    text = graph.render(twin.gateway)
    assert all(word in text for word in ("RATE 300kbps", "RATE 200kbps", "SLOT 2ms", "LEAD 3ms"))
    private = (PUBLIC["b"], str(conf.parent), "203.0.113", "eth7", "ENDPOINT_FILE", "10.9.0.1")
    for own in (text, graph.render(twin.peers[0])):
        assert not any(word in own for word in (*private, "DataCap", "ModeGovernor"))


def test_bad_input_is_never_taken_for_a_leak(conf, capsys):
    assert cli.main(["selftest", str(conf.with_name("none.conf"))]) == 2
    assert cli.main(["selftest", str(conf), "--seconds", "10"]) == 2
    assert "give at least --seconds 18" in capsys.readouterr().err
