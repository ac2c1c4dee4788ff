"""Each mistake can be told from the others by the two ends' status."""

import pytest

from lab.gateway import start_all
from lab.node import wait_for
from support.lans import block, udp_crosses
from surelink import keys

NOTES = {"not_isolated", "missed_slots", "timing_lacks", "cpu_shared"}
OTHER_KEY = keys.encode(keys.public_key(bytes(range(32))))


def problems(gateway):
    return {warning["code"] for warning in gateway.status()["warnings"]} - NOTES


def wrong_psk(network, a, b):
    (a.folder / "psk").write_text(OTHER_KEY)
    a.peers[0]["PresharedKeyFile"] = "psk"


def narrow_path(network, a, b):
    block(network["router"], "meta length > 500")


# A calls, and B waits to be called.
MISTAKES = {
    "blocked port": (
        lambda network, a, b: block(network["router"], "udp dport 4500"),
        ("no_reply", "not_called"),
    ),
    "filtered on the way back": (
        lambda network, a, b: block(network["router"], "ip saddr 198.51.100.2"),
        ("no_reply", "answers_lost"),
    ),
    "wrong key for B at A": (
        lambda network, a, b: a.peers[0].update(PublicKey=OTHER_KEY),
        ("no_reply", "wrong_key_at_peer"),
    ),
    "wrong key for A at B": (
        lambda network, a, b: b.peers[0].update(PublicKey=OTHER_KEY),
        ("no_reply", "unknown_peer"),
    ),
    "wrong pre-shared key": (wrong_psk, ("wrong_psk", "answers_lost")),
    "narrow path": (narrow_path, ("too_narrow", "too_narrow")),
    "no route to the peer": (
        lambda network, a, b: a.node.ip("route del default"),
        ("send_error", "not_called"),
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.slow
def test_a_path_that_does_not_come_up(network, sites, mistake):
    a, b = sites()
    b.peers[0]["Endpoint"] = None
    make, (at_a, at_b) = MISTAKES[mistake]
    make(network, a, b)
    for gateway in (b, a):
        gateway.start()
        gateway.handlers().close()
    wait_for(lambda: int(a.read("SurelinkESP", "initiations_sent")[0]) >= 2, "two calls")
    wait_for(lambda: (problems(a), problems(b)) == ({at_a}, {at_b}), f"{at_a} and {at_b}")
    text = b.command("status", "sl0")
    assert text.returncode == 2
    assert ("192.0.2.2:" in text.stdout) == (at_b != "not_called")


@pytest.mark.slow
def test_a_wrong_allowed_ips_at_either_end(network, sites):
    a, b = sites()
    b.peers[0]["AllowedIPs"] = "10.9.0.1/32"
    start_all(a, b)
    assert (problems(a), problems(b)) == (set(), set())

    def provoke():
        """A drop is reported only while it is recent."""
        assert not udp_crosses(network, timeout=0.2)
        a.node.run("ping", "-c1", "-W0.1", "10.9.0.3", check=False)

    def is_explained():
        text = b.command("status", "sl0")
        return text.returncode == 1 and "packets from 10.1.0.2" in text.stdout

    wait_for(lambda: provoke() or problems(a) == {"no_route"}, "no_route")
    wait_for(lambda: provoke() or problems(b) == {"source_not_allowed"}, "source_not_allowed")
    wait_for(lambda: provoke() or is_explained(), "the source's address")


def test_a_healthy_gateway(network, sites):
    a, b = sites()
    b.peers[0]["Rate"] = "2Mbps"
    start_all(a, b)
    assert udp_crosses(network)
    assert a.command("status", "sl0").returncode == 0
    status = a.status()
    (peer,) = status["peers"]
    (path,) = peer["paths"]
    assert (status["health"], status["public_key"], peer["public_key"]) == (
        *("healthy", a.public_key, b.public_key),
    )
    assert (path["rate_bps"], path["peer_rate_bps"], path["bytes_per_day"]) == (1e7, 2e6, 1.296e11)
    assert 0.9 < path["cover_share"] < 1
    assert path["rtt"] > 0
    assert (a.folder / "private.key").read_text() not in str(status)
