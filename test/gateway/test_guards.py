"""The two guards, on hosts that are set up oddly or that change. It is the kernel's work, so one
driver will do."""

import signal
from contextlib import contextmanager

import pytest

from lab.capture import Capture
from lab.churn import Churn
from lab.gateway import SURELINK, site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from support.guards import FULL, SECRET, await_repair, in_the_clear, lure, send, warnings
from support.lans import HOST_B, answered_in, pings, udp_crosses
from surelink.config.protection import MARKS

HOSTILE = (
    "address add 10.2.0.100/24 dev router",
    "address add fd00:2::100/64 dev router",
    "route add 10.2.0.0/25 via 192.0.2.1",
    "route add fd00:2::/80 via 2001:db8:1::1",
    "route add 10.2.0.2/32 via 192.0.2.1 metric 32",
)
REMOVALS = {
    "routes": "ip rule flush protocol 83; ip -6 rule flush protocol 83",
    "firewall": "nft flush ruleset",
}


@pytest.fixture
def pair(network, either_driver):
    two_sites.build(network)
    options = {"Timing": "relaxed", "Monitor": False}
    return site_pair(network, either_driver.name, interface=options, peer={"Rate": "1Mbps"})


def both_cross(network):
    return all(udp_crosses(network, address) for address in HOST_B.values())


@contextmanager
def frozen(gateway):
    """So that nothing is repaired meanwhile."""
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        gateway.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("allowed", [None, FULL])
def test_each_guard_is_enough_and_comes_back(network, pair, allowed):
    a, b = pair
    lure(network)
    a.peers[0]["AllowedIPs"] = allowed or a.peers[0]["AllowedIPs"]
    start_all(a, b)
    a.node.ip(*HOSTILE)
    assert "Bypass = 10.2.0.0/24, 10.2.0.0/25" in warnings(a)["route_overridden"]
    for guard, part in (("routes", "rules"), ("firewall", "firewall")):
        with frozen(a):
            a.node.run("sh", "-c", REMOVALS[guard])
            assert in_the_clear(network) == 0
        await_repair(a, part)
        assert both_cross(network)
    status = a.status()
    assert (status["health"], status["host"]["lan"]) == ("healthy", ["host_a"])
    with frozen(a):
        a.node.run("sh", "-c", "; ".join(REMOVALS.values()))
        assert in_the_clear(network) > 0


@pytest.mark.slow
@pytest.mark.parametrize("removal", ["nft flush ruleset", "ip route flush table main proto 83"])
def test_what_comes_out_of_the_tunnel_for_a_lan_that_is_down_stays_off_the_wan(
    network, pair, removal
):
    a, b = pair
    start_all(a, b)
    a.node.ip("link set host_a down")
    assert "10.1.0.0/24, fd00:1::/64" in warnings(a)["lan_missing"]
    with frozen(a), Capture(network.port("router", "gateway_a")) as wan:
        a.node.run(*removal.split())
        for address in ("10.1.0.2", "fd00:1::2"):
            send(network["host_b"], address)
        assert answered_in(pings(network["host_b"], "10.9.0.1"))  # so they have arrived
    assert not any(SECRET in frame.data for frame in wan.frames)
    a.node.ip(
        "address flush dev host_a", "address add 10.7.0.1/24 dev host_a", "link set host_a up"
    )
    assert "surelink unblock sl0 fd00:1::/64" in warnings(a)["lan_missing"]
    assert a.command("unblock", "sl0", "fd00:1::/64").returncode == 0
    assert "fd00:1:" not in a.node.run("ip", "-6", "route").stdout


@pytest.mark.parametrize("name", ["sl0", "wg0"])
def test_block_holds_against_any_route_until_unblocked(network, pair, name):
    a, _ = pair
    lure(network)
    conf = a.write_conf().rename(a.folder / f"{name}.conf")
    for removal in REMOVALS.values():
        assert a.command("block", conf).returncode == 0
        a.node.run(
            "sh", "-c", removal + "".join(f"; ip {change}" for change in HOSTILE), check=False
        )
        assert in_the_clear(network) == 0
    assert a.command("block", conf).returncode == 0
    assert "only all of 10.2.0.0/24" in a.command("unblock", name, "10.2.0.2").stderr
    assert a.command("unblock", name, "10.2.0.0/24").returncode == 0
    assert [bool(in_the_clear(network, [host])) for host in HOST_B.values()] == [True, False]
    assert a.command("unblock", name).returncode == 0
    assert a.node.run("sh", "-c", "nft list ruleset; ip rule | sed -n /proto.83/p").stdout == ""


def test_a_clear_packet_with_the_far_sites_source_is_dropped_and_counted(network, pair):
    a, b = pair
    lure(network)

    def forgeries_that_arrive():
        with Capture(network.port("host_a", "gateway_a")) as lan:
            for source, sink in zip(HOST_B.values(), ("10.1.0.2", "fd00:1::2"), strict=True):
                send(network["router"], sink, source=source)
        return sum(SECRET in frame.data for frame in lan.frames if not frame.outgoing)

    assert forgeries_that_arrive() == 2
    start_all(a, b)
    assert forgeries_that_arrive() == 0
    assert a.status()["host"]["drops"]["clear_in"] >= 2 and both_cross(network)


@pytest.mark.slow
@pytest.mark.parametrize("outer", [4, 6])
@pytest.mark.parametrize(
    "allowed",
    [
        FULL,
        "0.0.0.0/1, 128.0.0.0/1, ::/1, 8000::/1",
        "10.0.0.0/8, 198.51.0.0/16, 192.0.2.0/24, fd00::/16, 2001:db8::/32",
    ],
)
def test_the_endpoint_the_uplink_and_the_lan_may_lie_within_the_prefixes(network, allowed, outer):
    """All under strict reverse-path filters: the kernel's, and the rule that firewalld loads."""
    two_sites.build(network)
    a, b = site_pair(network, None, outer, {"Timing": "relaxed", "Monitor": False})
    a.peers[0]["AllowedIPs"] = allowed
    a.node.sysctl("net.ipv4.conf.all.rp_filter", 1)
    rules = "icmpv6 type nd-neighbor-solicit accept; "
    rules += "meta nfproto ipv6 fib saddr . mark . iif oif missing drop"
    a.node.run(
        "nft",
        f"table inet t {{ chain p {{ type filter hook prerouting priority 10; {rules}; }}; }}",
    )
    assert a.command("block", a.write_conf()).returncode == 0
    start_all(a, b)
    network["router"].ip("neighbour flush all")
    assert both_cross(network)
    status = a.status()
    assert (status["health"], status["host"]["drops"]["looped_cells"]) == ("healthy", 0)
    assert "reverse_path" not in warnings(a)


@pytest.mark.slow
def test_bypass_is_the_line_that_check_gives(network, pair):
    a, b = pair
    a.peers[0]["AllowedIPs"] = FULL
    line = a.command("check", a.write_conf()).stdout.rpartition("Bypass = ")[2].strip()
    assert line == "192.0.2.0/24, 2001:db8:1::/64"
    start_all(a, b)
    routers = ("192.0.2.1", "2001:db8:1::1")
    assert in_the_clear(network, routers) == 0
    a.interface["Bypass"] = line
    a.reload()
    assert all(answered_in(pings(a.node, router)) for router in routers)
    assert "route_overridden" not in warnings(a) and both_cross(network)


@pytest.mark.slow
def test_cells_never_take_the_tunnels_address(network):
    two_sites.build(network)
    a, _ = site_pair(network, None, 6, {"Timing": "relaxed", "Monitor": False})
    a.node.ip(
        *("address flush dev router scope global", "address flush dev host_a scope global"),
        "route replace default via fe80::1 dev router",
    )
    a.start()
    a.wait_until_running()
    wait_for(lambda: a.status()["host"]["drops"]["looped_cells"], "a cell to be refused")


@pytest.mark.slow
def test_a_full_tunnel_works_without_ipv6_and_takes_it_up_later(network, pair):
    a, b = pair
    a.peers[0]["AllowedIPs"] = FULL
    for device in ("all", "default"):
        a.node.sysctl(f"net.ipv6.conf.{device}.disable_ipv6", 1)
    start_all(a, b)
    assert udp_crosses(network) and "ipv6_off" in warnings(a) and a.status()["health"] == "healthy"
    a.node.sysctl("net.ipv6.conf.all.disable_ipv6", 0)
    assert answered_in(pings(a.node, "fd00:9::2")) or answered_in(pings(a.node, "fd00:9::2"))
    assert "ipv6_off" not in warnings(a)


@pytest.mark.slow
def test_fwmark_and_table_are_honoured_and_may_change(network, pair):
    a, b = pair
    a.peers[0]["AllowedIPs"] = FULL
    a.interface |= {"FwMark": "0x20", "Table": 1234}
    only = "type filter hook output priority 0; udp dport 4500 meta mark != { 0x20, 0x40 } drop;"
    a.node.run("nft", f"table inet t {{ chain o {{ {only} }}; }}")
    start_all(a, b)
    assert (
        both_cross(network) and "table 1234" in a.node.run("ip", "route", "get", "10.2.0.2").stdout
    )
    a.interface |= {"FwMark": "0x40", "Table": None}
    assert "has reloaded" in a.reload()
    rules = a.node.run("ip", "rule").stdout
    assert ["0x20" in rules, "1234" in rules, "0x40" in rules] == [False, False, True]
    assert both_cross(network)


@pytest.mark.slow
def test_with_table_off_the_operators_routes_lead_into_the_tunnel(network, pair):
    a, b = pair
    lure(network)
    a.interface |= {"Table": "off", "Protect": "10.2.0.0/16, fd00:2::/48"}
    start_all(a, b)
    assert in_the_clear(network) == 0 and not udp_crosses(network, timeout=0.2)
    a.node.ip("route add 10.2.0.0/24 dev sl0", "route add fd00:2::/64 dev sl0")
    assert both_cross(network)
    a.stop()
    a.node.run("nft", "flush", "ruleset")
    assert in_the_clear(network) == 0


@pytest.mark.slow
def test_without_nft_the_routes_guard_and_status_says_so(network, pair):
    a, b = pair
    lure(network)
    hide = 'mount --bind /dev/null "$(PATH=$PATH:/usr/sbin command -v nft)" && exec "$@"'
    command = (*SURELINK, "run", a.write_conf())
    a._spawn("unshare", "--mount", "sh", "-c", hide, "-", *command, env=a.environment)
    start_all(b)
    a.wait_until_up()
    a.node.ip(*HOSTILE)
    assert both_cross(network) and in_the_clear(network) == 0
    assert "no_firewall" in warnings(a) and not a.status()["host"]["firewall"]


@pytest.mark.slow
def test_gateways_share_a_host_and_one_is_unblocked_while_the_other_runs(network, pair):
    a, b = pair
    lure(network)
    other = a.folder / "wide.conf"
    other.write_text("[Peer]\nAllowedIPs = 0.0.0.0/0, ::/0\n")
    assert a.command("block", other).returncode == 0
    a.peers[0]["AllowedIPs"] += ", 10.3.0.0/24"
    a.interface["FwMark"] = 77
    a.start()
    a.wait_until_running()
    assert a.command("block", other).returncode == 0  # its table learns the new mark
    start_all(b)
    assert both_cross(network) and in_the_clear(network, ["203.0.113.1", "10.3.0.1"]) == 0

    assert "would be left unguarded" in a.command("unblock", "sl0").stderr
    assert "take it out of the file" in a.command("unblock", "sl0", "10.3.0.0/24").stderr
    a.peers[0]["AllowedIPs"] = a.peers[0]["AllowedIPs"].rpartition(",")[0]
    a.reload()
    assert a.command("unblock", "wide").returncode == 0
    assert (in_the_clear(network, ["203.0.113.1"]), in_the_clear(network, ["10.3.0.1"])) == (2, 0)
    assert not any(a.status()["host"]["repairs"].values())
    a.node.ip(f"route flush table {MARKS}")
    await_repair(a, "routes")
    assert "surelink unblock sl0 10.3.0.0/24" in warnings(a)["prefix_retired"]
    assert a.command("unblock", "sl0", "10.3.0.0/24").returncode == 0
    assert in_the_clear(network, ["10.3.0.1"]) == 2
    assert both_cross(network) and "prefix_retired" not in warnings(a)


@pytest.mark.slow
def test_the_device_its_addresses_its_routes_and_the_folder_are_repaired(network, pair):
    a, b = pair
    start_all(a, b)
    (folder,) = (a.folder / "run").iterdir()
    for part, count, change in (
        ("device", 1, "ip link set sl0 down"),
        ("addresses", 2, "ip -4 address flush dev sl0"),
        ("routes", 2, f"ip route add 10.2.0.0/25 via 192.0.2.1 table {MARKS}"),
        ("device", 2, "ip link del sl0"),
        ("folder", 1, f"rm -r {folder.parent}"),
    ):
        a.node.run(*change.split())
        wait_for(lambda p=part, n=count: a.log.count(f"its {p}; repaired") >= n, change)
        assert both_cross(network) and answered_in(pings(a.node, "10.9.0.2"))
    assert a.status()["health"] == "healthy"
    assert "already running" in a.command("run", a.conf).stderr


@pytest.mark.slow
@pytest.mark.parametrize("full", [False, True])
def test_random_changes_let_nothing_out_and_traffic_comes_back(network, driver, full):
    with Churn(network, driver.name, full, seed=2 * full + (driver.name == "click")) as churn:
        for _ in range(12):
            churn.round()
            assert churn.clear_packets == 0, churn.history
        with frozen(churn.a):
            churn.a.node.run("sh", "-c", "; ".join(REMOVALS.values()))
            wait_for(lambda: churn.clear_packets, "a leak once both guards have gone")
