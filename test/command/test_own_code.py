"""Chains of relays and packages of one's own, in a .conf file."""

import pytest

from support.graphs import PUBLIC, attempt, write_keys
from surelink import cli, config, drivers, keys
from surelink.config import graph

C, D, E, *MORE = (keys.encode(keys.public_key(bytes([n]) * 32)) for n in range(1, 10))
HEAD = f"""[Interface]\nPrivateKeyFile = a.key\nAddress = 10.9.0.1/24\nTiming = relaxed
[Peer]\nPublicKey = {C}\nRate = 1Mbps\nAllowedIPs = 10.9.0.3
[Peer]\nPublicKey = {PUBLIC["b"]}\nRate = 1Mbps\nAllowedIPs = 10.9.0.2\n"""


def write(folder, lines):
    write_keys(folder)
    (folder / "sl0.conf").write_text(HEAD + lines.replace("; ", "\n"))
    return folder / "sl0.conf"


@pytest.mark.parametrize(
    ("lines", "status", "said"),
    [
        (f"[Path]; Via = {C}, {D}", 0, f"via {C[:8]}, {D[:8]}:"),
        (f"[Path]; Via = {C} {D}; PacketSize = 1480", 0, "need an MTU of 1540"),
        (f"[Path]; Via = {D}, {C}", 1, ":14: Via must start with"),
        (f"[Path]; Via = {C}, {D}, {C}", 1, ":14: Via names a gateway twice"),
        (f"[Path]; Via = {C}, {PUBLIC['a']}", 1, "one of the two ends"),
        (f"[Path]; Via = {C}, 10.9.0.4", 1, ":14: Via "),
        (f"[Path]; Via = {C}, {D}, {', '.join(MORE)}", 1, "up to 7 relays"),
        ("Congestion = mine:aimd", 0, "warning: Congestion names the package mine"),
        ("Congestion = aimd", 1, "PACKAGE:NAME"),
        ("Congestion = a):b", 1, "PACKAGE:NAME"),
    ],
)
def test_check(tmp_path, capsys, lines, status, said):
    assert cli.main(["check", str(write(tmp_path, lines))]) == status
    assert said in "".join(capsys.readouterr())


def test_paths_may_share_their_first_relay(driver, namespaces, network, tmp_path):
    chains = (C, f"{C}, {D}", f"{C}, {E}, {D}", f"{C}, {D}")
    loaded = config.load(write(tmp_path, "".join(f"[Path]; Via = {via}; " for via in chains)))
    network.add("a")
    with network["a"].entered():
        done = attempt(driver, tmp_path, "-qe", graph.render(loaded))
    assert (done.returncode, graph.render(loaded).count("SurelinkRelay")) == (0, 3), done.stderr


def test_the_users_clickpath_is_added_to(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLICKPATH", "/opt/mine:here:")
    driver = drivers.find()
    assert driver.environment["CLICKPATH"] == f"{driver.build}:/opt/mine:{tmp_path}/here:"


def test_a_graphs_variables_are_those_that_it_uses(either_driver, tmp_path):
    (tmp_path / "more.click").write_text("require(library g.click); Queue(${DEEP-5})")
    (tmp_path / "g.click").write_text(
        """require(library more.click); require(library surelink.click); // $NOT
        elementclass C { $own | Print("//", $SHOWN, $own) } /* $NOR */"""
    )
    assert either_driver.variables_of(tmp_path / "g.click") == {"DEEP", "SHOWN"}
