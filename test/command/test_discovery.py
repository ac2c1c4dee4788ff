"""Discovery without a network: the file's keys, the records, and which answers are used."""

import itertools
import os
import re
import time
from dataclasses import replace

import dns.zonefile
import pytest

from surelink import cli, config, keys
from surelink.config import graph, values
from surelink.config.discovery import MAX_DISCOVERED, stand_in_key
from surelink.discovery import admission, anchors, answers, exchange, lookup, unbound
from surelink.discovery.answers import Answer, Refusal
from surelink.errors import ConfigError
from surelink.gateway import discovering, secrets

PRIVATE = bytes(range(100, 132))
OWN, FIRST, SECOND, FIXED = (
    keys.public_key(k) for k in (PRIVATE, *(bytes([8 * n]) * 32 for n in (1, 2, 3)))
)
ANCHOR = f"example. DS 1 13 2 {'ab' * 32}"
INTERFACE = "[Interface]\nPrivateKeyFile = site.key\nAddress = 10.9.0.1/24\n"
PEER = "[Peer]\nDiscover = B.example.\nAllowedIPs = 10.2.0.0/24\nRate = 1Mbps\n"
OTHERS = (
    "[Peer]\nDiscover = c.example\nAllowedIPs = 10.3.0.0/24\nRate = 1Mbps\n"
    f"[Peer]\nPublicKey = {keys.encode(FIXED)}\nAllowedIPs = 10.4.0.0/24\nRate = 1Mbps\n"
)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("SURELINK_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr(anchors, "ROOT_FILES", ())
    (tmp_path / "site.key").touch(0o600)
    (tmp_path / "site.key").write_text(keys.encode(PRIVATE))
    (tmp_path / "anchor").write_text(f"; a comment\n{ANCHOR}\n")

    def write(peers=PEER, interface="TrustAnchorFile = anchor\n"):
        (tmp_path / "sl0.conf").write_text(INTERFACE + interface + peers)
        return tmp_path / "sl0.conf"

    return write


def answer(key=FIRST, endpoints="192.0.2.2:4500", issued=1000, former=()):
    return Answer(key, tuple(map(values.endpoint, endpoints.split())), issued, 2000.0, former)


def test_a_peer_needs_only_its_name(write):
    loaded = config.load(write())
    assert (loaded.discovered, loaded.notes) == (["b.example"], ())
    assert loaded.trust_anchors == (ANCHOR.replace("DS", "0 IN DS"),)
    assert "ENDPOINT" not in graph.render(loaded)


@pytest.mark.parametrize(
    ("peers", "problem"),
    [
        (PEER + f"PublicKey = {keys.encode(FIXED)}", ":9: Discover takes the place of PublicKey"),
        (PEER + "Endpoint = 192.0.2.2:1", ":9: Discover takes the place of Endpoint"),
        (PEER + "[Path]\nEndpoint = 192.0.2.2:1", ":10: Discover takes the place of Endpoint"),
        (PEER.replace("example.", "example:4500"), ":6: Discover must be a DNS name without"),
        (PEER.replace("B.example.", "192.0.2.2"), ":6: Discover must be a DNS name"),
        (PEER.replace("B.", "_surelink.b."), ":6: Discover must be the site's own name"),
        (PEER.replace("B.example.", ""), ":6: [Peer] needs Discover"),
        (PEER.replace("AllowedIPs = 10.2.0.0/24\n", ""), ":5: [Peer] needs AllowedIPs"),
        (PEER + PEER.replace("10.2", "10.3"), ":10: the [Peer] on line 5 has this name"),
        pytest.param(
            "".join(
                PEER.replace("B", f"b{n}").replace("10.2.0.0/24", f"fd00::{n}")
                for n in range(MAX_DISCOVERED + 1)
            ),
            "over 256 peers have Discover",
            id="too many",
        ),
    ],
)
def test_mistakes(write, peers, problem):
    with pytest.raises(ConfigError) as raised:
        config.load(write(peers))
    assert problem in str(raised.value) and "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        *("", "example. A 192.0.2.1", "example. DS 1", "$INCLUDE site.key"),
        pytest.param(keys.encode(PRIVATE), id="a private key"),
    ],
)
def test_a_bad_anchor_file_is_named_but_not_quoted(write, tmp_path, text):
    (tmp_path / "anchor").write_text(text)
    with pytest.raises(ConfigError, match=r":4: TrustAnchorFile: .* needs lines such as") as raised:
        config.load(write())
    assert keys.encode(PRIVATE) not in str(raised.value)


def test_check_names_what_this_host_lacks(write, monkeypatch, capsys):
    monkeypatch.setattr(unbound, "LIBRARY", "libabsent.so")
    monkeypatch.setattr(unbound, "library", unbound.library.__wrapped__)
    assert cli.main(["check", str(write(interface=""))]) == 0
    out, err = capsys.readouterr()
    assert "to b.example, found in DNS" in out
    assert "apt-get install libunbound8" in err and "b.example: No trust anchor" in err


def test_graph_has_the_last_good_answer(write, capsys):
    answers.save("sl0", {"b.example": answer()})
    assert cli.main(["graph", str(write(PEER + OTHERS))]) == 0
    out, err = capsys.readouterr()
    assert keys.encode(FIRST) in out and "ENDPOINT 192.0.2.2:4500" in out
    assert "c.example; this graph has a stand-in key" in err


def serving(text):
    zone = dns.zonefile.read_rrsets(text, rdclass=None)

    def ask(name, kind):
        found = [r for rs in zone if (str(rs.name), rs.rdtype) == (name, kind) for r in rs]
        return unbound.Reply(tuple(record.to_wire() for record in found), secure=True)

    return ask


@pytest.mark.parametrize(
    ("options", "endpoints"),
    [
        ("--address 2001:db8::1 --address 192.0.2.1", "192.0.2.1:4500 [2001:db8::1]:4500"),
        ("--address 192.0.2.1 --port 443", "192.0.2.1:443"),
        ("--key-only", ""),
    ],
)
def test_what_is_published_is_what_is_found(write, capsys, options, endpoints):
    assert cli.main(["publish", str(write()), "--name", "a.example", *options.split()]) == 0
    text = capsys.readouterr().out
    found = lookup.look_up("a.example", serving(text), 2000.0)
    assert found == answer(OWN, endpoints, found.issued) and found.issued <= time.time()
    assert keys.encode(PRIVATE) not in text


@pytest.mark.parametrize("options", ["--address 10.9.0.1", "--key-only --port 1"])
def test_publish_refuses(write, capsys, options):
    assert cli.main(["publish", str(write()), "--name", "a.example", *options.split()]) == 1
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "parameters",
    [
        'key65280="AAAA" key65281="1"',
        f'key65280="{keys.encode(bytes(32))}" key65281="1"',
        f'key65280="{keys.encode(FIRST)}"',
        f'key65280="{keys.encode(FIRST)}" key65281="1" mandatory=key65299 key65299="x"',
    ],
)
def test_bad_records(parameters):
    with pytest.raises(Refusal) as raised:
        lookup.look_up("b.example", serving(f"_surelink.b.example. 1 SVCB 1 . {parameters}"), 0)
    assert raised.value.reason == "bad_record"


@pytest.mark.parametrize(
    ("offered", "outcome"),
    [
        (answer(SECOND, issued=1001), answer(SECOND, issued=1001, former=(FIRST,))),
        (
            answer(endpoints="10.9.0.7:1 192.0.2.7:1"),
            answer(FIRST, "192.0.2.7:1", former=(SECOND,)),
        ),
        (answer(endpoints="10.9.0.7:1"), "inside_tunnel"),
        (answer(issued=999), "rolled_back"),
        (answer(SECOND), "rolled_back"),
        (answer(issued=10**10), "bad_record"),
        (answer(OWN), "key_taken"),
        (answer(FIXED), "key_taken"),
        (answer(FIXED[:8] + FIRST[8:]), "key_taken"),
        (answer(stand_in_key("c.example")), "key_taken"),
        (answer(b"c" * 32), "key_taken"),
    ],
)
def test_which_answers_are_used(write, offered, outcome):
    known = {"b.example": answer(former=(SECOND,)), "c.example": answer(b"c" * 32)}
    try:
        found = admission.admit("b.example", offered, config.load(write(PEER + OTHERS)), OWN, known)
    except Refusal as refusal:
        found = refusal.reason
    assert found == outcome


def test_a_key_in_the_file_wins_over_a_stored_one(write):
    stored = {"b.example": answer(FIXED), "c.example": answer(), "gone.example": answer(SECOND)}
    loaded = config.load(write(PEER + OTHERS))
    assert admission.still_good(loaded, OWN, stored) == {"c.example": answer()}


def test_a_data_cap_keeps_its_count_under_a_new_key(write):
    loaded = config.load(write(PEER + "DataCap = 1TB\n[Path]\nDataCap = 1TB\n"))
    graphs = (
        graph.render(admission.applied(loaded, {"b.example": answer(k)})) for k in (FIRST, SECOND)
    )
    before, after = (set(re.findall(r"\S+\.usage", text)) for text in graphs)
    assert before == after and len(before) == 2


def test_key_files_that_are_pinned_stay_hidden(write, tmp_path):
    (tmp_path / "shared").write_text(keys.encode(SECOND))
    pinned = secrets.pinned(config.load(write(PEER + "PresharedKeyFile = shared\n")))
    assert set(pinned.inline_keys.values()) == {PRIVATE, SECOND}
    assert str(tmp_path) not in graph.render(pinned)
    folder = tmp_path / "run"
    hidden = {tmp_path / "shared", *(folder / name for name in pinned.inline_keys)}
    assert hidden <= set(secrets.files(pinned, folder))


class Running:
    """A Discovery whose finder, graph and clock are the test's."""

    def __init__(self, file, monkeypatch):
        self.now, self.failure, self.loads = 10_000.0, "", 0
        self._stamps = itertools.count(1)
        monkeypatch.setattr(discovering, "time", self)
        self.folder = file.parent / "run"
        self.folder.mkdir(exist_ok=True)
        self.discovery = discovering.Discovery(config.load(file), self.folder, [])
        self.discovery.start()

    def time(self):
        return self.now

    monotonic = time

    def _load(self, _):
        self.loads += 1
        return self.failure

    def told(self, outcome, after=2):
        self.now += after
        folder = self.folder / exchange.FOLDER
        exchange.write_outcomes(folder, {"b.example": outcome})
        os.utime(folder / exchange.OUTCOMES, (0, next(self._stamps)))
        self.discovery.follow(self._load)
        return self.discovery.config.peers[0].public_key, self.loads, self.codes()

    def codes(self):
        return [finding.code.removeprefix("discovery_") for finding in self.discovery.findings()]


def test_only_a_new_key_loads_a_graph_and_a_failure_keeps_the_old(write, monkeypatch):
    running = Running(write(), monkeypatch)
    assert running.codes() == ["pending"]
    assert running.told(answer()) == (FIRST, 1, [])
    assert running.told(answer(endpoints="192.0.2.9:1")) == (FIRST, 1, [])
    assert running.told(Refusal("bogus", "Forged.")) == (FIRST, 1, ["bogus"])
    assert [file.read_text() for file in running.folder.glob("*.endpoints")] == ["192.0.2.9:1"]
    running.failure = "the driver refuses"
    assert running.told(answer(SECOND)) == (FIRST, 2, ["not_applied"])
    running.failure = ""
    assert running.told(answer(SECOND)) == (FIRST, 2, ["not_applied"])
    assert running.told(answer(SECOND), after=60) == (SECOND, 3, [])
    assert [file.read_text() for file in running.folder.glob("*.endpoints")] == ["192.0.2.2:4500"]
    assert answers.load("sl0") == {"b.example": replace(answer(SECOND), former_keys=(FIRST,))}
    running.now += 3600
    assert running.codes() == ["stalled"]


@pytest.mark.parametrize("text", ["", "[]", '{"b.example": 1}', '{"b.example": {"key": 1}}'])
def test_a_damaged_state_file_is_named_and_replaced(write, monkeypatch, text):
    answers.file_of("sl0").parent.mkdir()
    answers.file_of("sl0").write_text(text)
    running = Running(write(), monkeypatch)
    assert running.codes() == ["pending", "file"]
    assert running.told(answer()) == (FIRST, 1, [])


def test_a_state_folder_that_cannot_be_written_is_named(write, monkeypatch, tmp_path):
    (tmp_path / "state").touch()
    assert Running(write(), monkeypatch).told(answer()) == (FIRST, 1, ["file"])
