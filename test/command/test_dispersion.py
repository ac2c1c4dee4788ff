"""Dispersion in a .conf file."""

import pytest

from support.graphs import PUBLIC, write_keys
from surelink import cli, keys

OTHER = keys.encode(keys.public_key(bytes(32)))
HEAD = f"""[Interface]\nPrivateKeyFile = a.key\nAddress = 10.9.0.1/24
[Peer]\nPublicKey = {PUBLIC["b"]}\nRate = 1Mbps\nAllowedIPs = 10.2.0.0/24\n"""
RELAYED = f"[Peer]; PublicKey = {OTHER}; Rate = 1Mbps; AllowedIPs = 10.3.0.0/24; [Path]; Via = "


@pytest.mark.parametrize(
    ("lines", "status", "said"),
    [
        ("Disperse = split; [Path]; [Path]", 0, "split over at least 2 paths"),
        ("Disperse = scramble; [Path]; Trusted = yes; [Path]", 0, "warning: scramble is weak"),
        ("Disperse = scramble; [Path]; [Path]", 1, ":8: scramble needs Trusted"),
        ("Disperse = split; [Path]; Device = a; [Path]; Device = a", 0, "a Device of its own"),
        ("Disperse = split; Compress = on; [Path]; [Path]", 0, "can reveal secrets"),
        ("Disperse = split; StandbyRate = 9kbps; [Path]; [Path]", 1, ":9: StandbyRate would"),
        ("[Path]; Trusted = true", 1, ":9: Trusted needs Disperse"),
        ("Disperse = split", 1, ":8: Disperse needs 2 to 16 paths"),
        ("Disperse = on", 1, ":8: Disperse must be off, split or scramble"),
        ("Disperse = split; MinPaths = 1; [Path]; [Path]", 1, ":9: MinPaths must be"),
        ("Disperse = split; MinPaths = 3; [Path]; [Path]", 1, ":9: MinPaths is above"),
        ("Disperse = split; Padding = off; [Path]; [Path]", 1, ":8: Disperse needs Padding"),
        (f"Disperse = split; [Path]; [Path]; {RELAYED}{PUBLIC['b']}", 1, ":16: the peer in Via"),
    ],
)
def test_check(tmp_path, capsys, lines, status, said):
    write_keys(tmp_path)
    (tmp_path / "sl0.conf").write_text(HEAD + lines.replace("; ", "\n"))
    assert cli.main(["check", str(tmp_path / "sl0.conf")]) == status
    assert said in "".join(capsys.readouterr())
