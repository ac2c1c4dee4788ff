"""What a .conf file asks of the driver: threads, and packages."""

import pytest

from command.test_config import GOOD, load, surelink
from surelink import drivers, keys
from surelink.config import graph, packages, threads
from surelink.errors import ConfigError

__all__ = ["load"]


def key(number):
    return keys.encode(keys.public_key(bytes([8 * number]) * 32))


def hub(rates, count=3, more=""):
    text = GOOD.partition("[Peer]")[0] + f"Threads = {count}\n"
    for n, rate in rates.items():
        text += f"[Peer]\nPublicKey = {key(n)}\nAllowedIPs = 10.{n}.0.0/24\nRate = {rate}Mbps\n"
    return text + more


def test_peers_are_spread_by_rate_and_stay_where_they_are(load, tmp_path):
    rates = {11: 100, 12: 60, 13: 50, 14: 30, 15: 10}
    first = threads.assign(load(hub(rates)).peers, 3)
    loads = [sum(r for n, r in rates.items() if first[keys.decode(key(n))] == t) for t in range(3)]
    assert sorted(loads) == [60, 90, 100]
    assert "strict timing needs 6 CPUs" in surelink("check", tmp_path / "sl0.conf").stdout
    del rates[11]
    later = threads.assign(load(hub({16: 500, **rates})).peers, 3, first)
    assert all(later[peer] == first[peer] for peer in later if peer in first)
    assert later[keys.decode(key(16))] == first[keys.decode(key(11))]


def test_thread_0_always_has_a_peer(load):
    peers = load(hub({11: 10, 12: 5})).peers
    before = {peer.public_key: 2 for peer in peers}
    assert list(threads.assign(peers, 3, before).values()) == [2, 0]


def test_a_relay_shares_a_thread_with_those_behind_it(load):
    via = f"[Path]\nVia = {key(11)}\nEndpoint = 10.13.0.1:4500\nRate = 1Mbps\n"
    config = load(hub({11: 10, 12: 10, 13: 10}, more=f"Endpoint = 192.0.2.9:4500\n{via}"))
    first, second, third = (threads.assign(config.peers, 3)[p.public_key] for p in config.peers)
    assert first == third != second
    assert any("can use only 2" in note.text for note in config.notes)
    assert graph.render(config).count("LANES 3") == 6


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (hub({11: 10}, 0), "Threads must be"),
        (hub({11: 10}, "2\nRate = 10Mbps"), "one thread must divide"),
        (hub({11: 10}, more="[Peer]\nKeying = ike\nAllowedIPs = ::/0\nRate = 1Mbps"), "charon"),
    ],
    ids=["none", "shared rate", "ike"],
)
def test_what_threads_cannot_do_is_refused(load, text, words):
    with pytest.raises(ConfigError, match=words):
        load(text)


def test_the_embedded_driver_has_one_thread(load):
    (lack,) = packages.lacks(drivers.find("embedded"), load(hub({11: 10, 12: 10}, 2)))
    assert "multithread" in lack


def test_a_package_is_not_taken_from_where_anyone_could_put_it(load, tmp_path, click):
    config = load(GOOD + "Congestion = mine:aimd\n")
    (tmp_path / "mine.uo").touch(0o644)

    def lacks():
        return " ".join(packages.lacks(packages.beside_the_file(click, config), config))

    assert lacks() == ""
    (tmp_path / "mine.uo").chmod(0o646)
    assert "anyone can change" in lacks()
    tmp_path.chmod(0o1777)
    assert "others cannot write" in lacks()
