"""Names, fallbacks, persistence and compression in a .conf file."""

import pytest

from support.graphs import PUBLIC, write_keys
from surelink import cli, config
from surelink.config import graph
from surelink.errors import ConfigError
from surelink.gateway import name_finder

HEAD = f"[Interface]\nPrivateKeyFile = a.key\n[Peer]\nPublicKey = {PUBLIC['b']}\nRate = 1Mbps\n"


@pytest.fixture
def conf(tmp_path):
    write_keys(tmp_path)

    def write(lines, allowed="10.2.0.0/24"):
        text = f"{HEAD}AllowedIPs = {allowed}\n" + lines.replace("; ", "\n")
        (tmp_path / "sl0.conf").write_text(text)
        return tmp_path / "sl0.conf"

    return write


@pytest.mark.parametrize(
    ("lines", "part"),
    [
        ("Persist = 1.5h", "TCPPersist(5400s);"),
        (
            "Persist = 10 min; PersistBuffer = 1MiB; PersistByRtt = no",
            "600s, BUFFER 1048576, BY_RTT false",
        ),
        ("Persist = 1d; Congestion = off", "PROBES 2%"),
        ("Compress = yes", "FlowCompress(flow)"),
        ("Compress = Always", "FlowCompress(always)"),
        ("Endpoint = VPN.example.org.:4500", "ENDPOINT_FILE peer_"),
        (
            "Endpoint = 192.0.2.1:1; Fallback = [2001:db8::1]:2",
            "ENDPOINT '192.0.2.1:1 [2001:db8::1]:2'",
        ),
    ],
)
def test_the_keys_reach_the_graph(conf, lines, part):
    assert part in graph.render(config.load(conf(lines)))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("Persist = 5", "such as 10min"),
        ("PersistBuffer = 4MB", "needs a Persist"),
        ("Persist = 1h; PersistBuffer = 4Mb", "such as 4MB"),
        ("Compress = zstd", "true, false, tunnel or always"),
        ("Endpoint = a';b.example:1", "or a DNS name"),
        ("Endpoint = vpn.example.org", "an address and a port"),
        ("Fallback = 192.0.2.1:1", "needs one Endpoint"),
        ("[Path]; Fallback = 192.0.2.1:1", "needs an Endpoint"),
    ],
)
def test_a_mistake_is_named_with_its_line(conf, lines, cause):
    with pytest.raises(ConfigError) as raised:
        config.load(conf(lines))
    assert f"sl0.conf:{7 + lines.count('; ')}: " in str(raised.value) and cause in str(raised.value)


@pytest.mark.parametrize(
    ("lines", "allowed", "warning"),
    [
        ("", "0.0.0.0/0", "IPv6 leaves beside it in the clear; add ::/0"),
        ("", "0.0.0.0/0, ::/0", None),
        ("Compress = true; Padding = off", "10.2.0.0/24", "can reveal secrets"),
        ("Compress = true", "10.2.0.0/24", None),
    ],
)
def test_check_warns(conf, capsys, lines, allowed, warning):
    assert cli.main(["check", str(conf(lines, allowed))]) == 0
    said = capsys.readouterr().err
    assert warning in said if warning else not said


def test_a_name_keeps_its_last_usable_addresses(conf, tmp_path, monkeypatch):
    monkeypatch.setattr(name_finder, "HOSTS", hosts := tmp_path / "hosts")
    tunnelled = list(config.load(conf("")).networks)
    file = tmp_path / "endpoints"
    finder = name_finder.Names(
        name_finder.Job({str(file): ["hub:1", "192.0.2.9:2"]}, [], None, tunnelled)
    )
    for text in ("192.0.2.1 hub # x\n2001:db8::1 other HUB\n10.2.0.1 hub\n", "10.2.0.2 hub"):
        hosts.write_text(text)
        finder.refresh(all_names=True)
        assert file.read_text() == "192.0.2.1:1 [2001:db8::1]:1 192.0.2.9:2"
