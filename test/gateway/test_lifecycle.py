"""Starting, stopping, dying and coming back."""

import socket
import struct
import subprocess
import time

import pytest

from lab.capture import Capture
from lab.gateway import start_all
from lab.node import wait_for
from support.decoders import logged_keys
from support.graphs import ROOT, drop_counts
from support.lans import HOST_B, assert_tcp_crosses, udp_crosses
from support.processes import is_gone

pytestmark = pytest.mark.slow
BOTH_VERSIONS = tuple(HOST_B.values())


def host_state(node):
    shows = (
        "link",
        "route show table all",
        "-6 route show table all type unreachable",
        "rule",
        "-6 rule",
    )
    tables = node.run("nft", "list", "ruleset").stdout
    return [tables, *(node.run("ip", *show.split()).stdout for show in shows)]


def assert_nothing_leaks(network, addresses=BOTH_VERSIONS):
    with Capture(network.port("gateway_a", "router")) as wan:
        for address in addresses:
            assert not udp_crosses(network, address, timeout=0.1)
    assert wan.udp(outgoing=True) == []


def cells_in(capture):
    return [f.udp_payload for f in capture.frames if f.udp_payload and any(f.udp_payload[:4])]


@pytest.fixture(scope="module")
def set_wall_clock(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "wall_clock.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-o", library, ROOT / "test/support/wall_clock.cc"], check=True
    )

    def move(gateway, years):
        path = gateway.folder / "clock"
        path.touch()
        with path.open("r+b") as file:
            file.write(struct.pack("q", years * 365 * 86400))
        gateway.environment |= {"LD_PRELOAD": str(library), "WALL_CLOCK_FILE": str(path)}
        seen = gateway.node.run("date", "+%s", env=gateway.environment).stdout
        assert round((int(seen) - time.time()) / (365 * 86400)) == years

    return move


def test_restarts_after_sigkill_with_the_wall_clock_anywhere(network, sites, set_wall_clock):
    a, b = sites(interface={"KeyLogFile": "keys.txt"}, peer={"Rate": "1Mbps"})
    b.peers[0]["Endpoint"] = None
    with Capture(network.port("gateway_a", "router")) as wan:
        start_all(b, a)
        for gateway, years in ((a, 0), (b, 0), (a, -1), (b, 1), (a, 1), (b, -1)):
            driver_pid = gateway.driver_pid
            gateway.process.kill()
            wait_for(lambda pid=driver_pid: is_gone(pid), "the driver to die with the command")
            set_wall_clock(gateway, years)
            last_restart = len(wan.frames)
            gateway.start()
            assert udp_crosses(network)
        wait_for(lambda: len(cells_in(wan)) > 200, "enough cells")

    keys = logged_keys(a.folder / "keys.txt") | logged_keys(b.folder / "keys.txt")
    nonces = [(keys[int.from_bytes(cell[:4], "big")], cell[8:16]) for cell in cells_in(wan)]
    assert len(set(nonces)) == len(nonces) > 200
    assert len({key for key, _ in nonces}) >= 14

    recorded = [f.udp_payload for f in wan.frames[:last_restart] if f.outgoing and f.udp_payload]

    def rejected():
        return drop_counts(b.read("SurelinkKeys", "drop_details")[0]).get("unknown_spi", 0)

    expected = rejected()
    with network["router"].socket(socket.AF_INET, socket.SOCK_DGRAM) as replayer:
        for first in range(0, len(recorded), 50):  # no more than the socket has room for
            for datagram in recorded[first : first + 50]:
                replayer.sendto(datagram, ("198.51.100.2", 4500))
                expected += any(datagram[:4]) or datagram[4] in (4, 5)  # cells, MTU probes
            wait_for(lambda n=expected: rejected() == n, "every recorded cell to be rejected")
    assert udp_crosses(network)
    assert b.read("SurelinkESP", "endpoint") == ["192.0.2.2:4500"]


def test_the_wall_clock_may_jump_while_it_runs(network, sites, set_wall_clock):
    a, b = sites()
    set_wall_clock(a, 0)
    start_all(a, b)
    assert udp_crosses(network)
    for years in (1, -1):
        set_wall_clock(a, years)
        assert_tcp_crosses(network)
    assert a.read("SurelinkESP", "state") == b.read("SurelinkESP", "state") == ["up"]


@pytest.mark.parametrize("full_tunnel", [False, True])
def test_sigterm_stops_cleanly_and_fails_closed(network, sites, full_tunnel):
    a, b = sites()
    if full_tunnel:
        a.peers[0]["AllowedIPs"] = "0.0.0.0/0, ::/0"
    before = host_state(a.node)
    start_all(a, b)
    for version in (4, 6):
        assert_tcp_crosses(network, version, 10_000)
    assert "already running" in a.command("run", a.conf).stderr
    assert a.stop() == 0
    assert b.stop() == 0
    assert list((a.folder / "run").iterdir()) == []
    assert a.command("status", "sl0").returncode == 2
    assert_nothing_leaks(network)

    start_all(a, b)
    assert udp_crosses(network)
    a.stop()
    assert "surelink unblock sl0" in a.log
    assert a.command("unblock").returncode == 0
    assert host_state(a.node) == before


def test_a_start_that_fails_halfway_is_undone(network, sites):
    a, _ = sites()
    a.peers[0]["AllowedIPs"] = "10.2.0.0/24, fd00:2::/64, 0.0.0.0/0"
    before = host_state(a.node)
    a.interface["KeyLogFile"] = "."  # which only the driver finds to be no file
    a.start()
    assert a.process.wait() == 1
    assert "the graph did not start" in a.log
    assert host_state(a.node) == before
    assert list((a.folder / "run").iterdir()) == []


def test_a_failed_start_leaves_an_earlier_runs_guards(network, sites):
    a, _ = sites()
    a.start()
    a.wait_until_running()
    a.stop()
    a.interface["KeyLogFile"] = "."
    a.start()
    assert a.process.wait() == 1
    assert_nothing_leaks(network)


def test_allowed_ips_may_widen_and_narrow_between_runs(network, sites):
    a, b = sites()
    b.start()
    for prefixes in ("10.2.0.0/24", "10.2.0.0/16", "0.0.0.0/0", "10.2.0.0/24"):
        a.peers[0]["AllowedIPs"] = prefixes
        start_all(a)
        assert udp_crosses(network), prefixes
        a.stop()
        assert_nothing_leaks(network, [HOST_B[4]])


def test_a_hot_swap_may_bring_an_address_and_routes_of_its_own(network, sites):
    a, b = sites()
    start_all(a, b)
    graph = a.command("graph", a.conf).stdout
    for address in ("10.9.0.3/24", "10.9.0.4/24"):
        with a.handlers() as handlers:
            handlers.write("hotconfig", graph.replace("10.9.0.1/24", address))
        assert all(udp_crosses(network, address) for address in HOST_B.values())
    addresses = a.node.run("ip", "-4", "address", "show", "sl0").stdout
    assert [f"10.9.0.{n}/24" in addresses for n in (1, 3, 4)] == [True, False, True]
