"""`Keying` and `PostQuantum` in a .conf file."""

import pytest

from command.test_config import GOOD, load, surelink
from support.graphs import PUBLIC
from surelink import drivers
from surelink.config import graph
from surelink.errors import ConfigError

__all__ = ["load"]

IKE = "[Peer]\nKeying = ike\nAllowedIPs = 10.3.0.0/24\nRate = 10Mbps\n"
ALONE = "[Interface]\nAddress = 10.9.0.1/24\n" + IKE


def test_a_file_with_only_ike_peers_needs_no_key(load, tmp_path):
    text = graph.render(load(ALONE))
    assert "SurelinkKeys" not in text and "PEER" not in text and "socket -> ike;" in text
    assert "keyed by charon" in surelink("check", tmp_path / "sl0.conf").stdout
    assert "no key to publish" in surelink("publish", tmp_path / "sl0.conf").stderr


def test_an_ike_peers_elements_keep_their_names_when_it_moves_or_its_prefixes_are_reordered(load):
    def name(prefixes, more):
        (peer,) = load(ALONE.replace("10.3.0.0/24", prefixes) + more).peers
        return graph.peer_name(peer)

    moved = name("10.4.0.0/24, 10.3.0.0/24", "Endpoint = 192.0.2.9:4500")
    assert name("10.3.0.0/24, 10.4.0.0/24", "") == moved != name("10.3.0.0/24", "")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (f"PublicKey = {PUBLIC['b']}", "swanctl.conf has the keys"),
        ("PostQuantum = required", "swanctl.conf has the keys"),
        ("DataCap = 900GB", "needs Surelink's own handshake"),
        ("LeakBudget = 1bps", "needs Surelink's own handshake"),
        ("Discover = b.example", "needs Surelink's own handshake"),
        ("Congestion = delay", "sends no reports"),
        ("Endpoint = b.example:4500", "remote_addrs"),
        ("[Path]", "has one path"),
        (IKE.replace("10.3.0.0/24", "10.3.0.128/25"), "cannot tell the two apart"),
        (IKE, "keep it in one"),
        ("AllowedIPs = " + ", ".join(f"10.5.{n}.0/24" for n in range(64)), "64 prefixes"),
        (f"[Peer]\nPublicKey = {PUBLIC['b']}\nAllowedIPs = ::/0\nRate = 1Mbps", "PrivateKeyFile"),
    ],
)
def test_what_ike_cannot_do_is_refused(load, more, words):
    with pytest.raises(ConfigError, match=words):
        load(ALONE + more)


@pytest.mark.parametrize("padding", ["on", "off"])
def test_both_kinds_of_peer_share_a_port(load, tmp_path, driver, network, monkeypatch, padding):
    monkeypatch.setenv("SURELINK_RUN_DIR", str(tmp_path))
    text = graph.render(load(f"{GOOD}{IKE}Padding = {padding}\n"))
    (tmp_path / "both.click").write_text(text)
    command = driver.executable, "-q", "-h", "ike.connected", tmp_path / "both.click"
    network.add("gateway")
    done = network["gateway"].run(*command, env=driver.environment)
    assert (done.stdout.strip(), done.stderr) == ("false", "")


@pytest.mark.parametrize(
    ("word", "argument"), [("On", None), ("no", "off"), ("REQUIRED", "required")]
)
def test_post_quantum_reaches_the_graph(load, word, argument):
    text = graph.render(load(f"{GOOD}PostQuantum = {word}\n"))
    assert f"POST_QUANTUM {argument}" in text if argument else "POST_QUANTUM" not in text


@pytest.mark.parametrize(("word", "words"), [("", "is empty"), ("must", "on, required or off")])
def test_a_doubtful_post_quantum_is_no_default(load, word, words):
    with pytest.raises(ConfigError, match=words):
        load(f"{GOOD}PostQuantum = {word}\n")


def test_check_refuses_required_on_an_older_openssl(load, tmp_path):
    if drivers.find().has_ml_kem():
        pytest.skip("this OpenSSL has ML-KEM")
    load(f"{GOOD}PostQuantum = required\n")
    done = surelink("check", tmp_path / "sl0.conf")
    assert done.returncode == 1 and "sl0.conf:11" in done.stderr and "OpenSSL 3.5" in done.stderr


def test_check_takes_required_on_a_newer_one(load, tmp_path, ml_kem):
    load(f"{GOOD}PostQuantum = required\n")
    assert "only under post-quantum keys" in surelink("check", tmp_path / "sl0.conf").stdout
