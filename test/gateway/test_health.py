"""`healthy` means that the file is in force and that data can flow; or the cause is named."""

import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest

from lab.gateway import SURELINK, site_pair, start_all
from lab.node import wait_for
from lab.topologies import two_sites
from support.guards import FULL, in_the_clear, send, warnings
from support.lans import HOST_B, block, udp_crosses, unblock
from surelink import keys, sandbox

OTHER_KEY = keys.encode(keys.public_key(bytes(range(32))))


@pytest.fixture
def pair(network, either_driver):
    two_sites.build(network)
    return site_pair(network, either_driver.name, interface={"Timing": "relaxed"})


def health_and(gateway, code):
    status = gateway.status()
    return status["health"], code in {warning["code"] for warning in status["warnings"]}


def test_a_reload_that_fails_exits_1_and_degrades_until_one_succeeds(network, pair):
    a, b = pair
    assert "not running" in a.command("reload", "sl0").stderr
    start_all(a, b)
    a.peers[0]["PublicKey"], a.interface["ListenPort"] = OTHER_KEY, 4600
    a.write_conf()
    with a.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as squatter:
        squatter.bind(("", 4600))
        done = a.command("reload", "sl0")
    assert done.returncode == 1 and "port 4600: Address already in use" in done.stderr
    assert udp_crosses(network) and health_and(a, "reload_failed") == ("degraded", True)
    wait_for(lambda: "problem reload_failed" in a.log and "sl0 is degraded" in a.log, "the log")
    assert a.command("reload", "sl0").returncode == 0
    assert a.read("SurelinkESP", "peer") == [OTHER_KEY] and "reload_failed" not in warnings(a)
    wait_for(lambda: re.search("cleared: .*reload_failed", a.log), "the log")


@pytest.mark.slow
def test_a_port_that_is_taken_is_named_and_port_0_takes_any(network, pair):
    a, b = pair
    b.peers[0]["Endpoint"] = None
    with a.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as squatter:
        squatter.bind(("", 4500))
        assert a.command("run", a.write_conf()).returncode == 1
        assert "ListenPort" in warnings(a)["last_failure"]
        a.interface["ListenPort"] = 0
        start_all(b, a)
    port = a.read("SurelinkSocket", "port")
    a.reload()
    assert udp_crosses(network) and a.read("SurelinkSocket", "port") == port != ["4500"]
    a.stop()
    assert set(warnings(a)) == {"not_running"}


@pytest.mark.slow
def test_local_causes_are_named(network, pair):
    a, b = pair
    start_all(a, b)
    a.node.sysctl("net.ipv4.ip_forward", 0)
    assert health_and(a, "forwarding_off") == ("degraded", True)
    a.node.sysctl("net.ipv4.ip_forward", 1)

    shut = "type filter hook forward priority 0; policy drop; ct state established accept;"
    a.node.run("nft", f"table inet t {{ chain shut {{ {shut} }}; }}")
    assert "chain shut of table inet t" in warnings(a)["forward_drops"]
    a.node.run("nft", "add rule inet t shut meta l4proto udp accept")
    assert udp_crosses(network) and health_and(a, "forward_drops") == ("healthy", False)

    unblock(a.node)
    block(a.node, "ip daddr 10.2.0.0/24")  # which only its effect gives away
    assert health_and(a, "forward_drops") == ("healthy", False)
    for _ in range(3):
        send(network["host_a"], HOST_B[4])
    assert health_and(a, "forward_drops") == ("degraded", True)

    a.node.ip("rule add lookup 7 priority 1")
    assert "rule_ahead" in warnings(a)


@pytest.mark.slow
def test_only_the_start_of_a_strangers_key_is_shown(network, pair):
    a, b = pair
    a.peers[0] |= {"PublicKey": OTHER_KEY, "Endpoint": None}
    a.start()
    b.start()
    wait_for(lambda: a.status().get("last_stranger") == b.public_key[:8], "the stranger")
    assert b.public_key[:9] not in str(a.status()) + a.command("status", "sl0").stdout + a.log


@pytest.mark.slow
def test_dns_is_set_as_wg_quick_sets_it_and_no_query_goes_beside_the_tunnel(network, pair):
    a, b = pair
    tools, calls = a.folder / "bin", a.folder / "calls"
    tools.mkdir()
    (tools / "resolvconf").write_text(f'#!/bin/sh\necho "$@" >>{calls}\ncat >>{calls}\n')
    (tools / "resolvconf").chmod(0o755)
    a.environment["PATH"] = f"{tools}:{os.environ['PATH']}"
    a.interface |= {"DNS": "10.9.0.2, fd00:9::2, example.org", "Bypass": "192.0.2.0/24"}
    a.peers[0]["AllowedIPs"] = FULL
    start_all(a, b)
    assert [in_the_clear(network, ["192.0.2.1"], port) for port in (9, 53, 853)] == [2, 0, 0]
    (tools / "resolvconf").write_text("#!/bin/sh\necho no such service >&2; exit 1\n")
    said, a.interface["DNS"] = calls.read_text().replace("tun.", ""), "10.9.0.3"
    assert said == "-a sl0 -m 0 -x\nnameserver 10.9.0.2\nnameserver fd00:9::2\nsearch example.org\n"
    a.reload()
    assert "no such service" in warnings(a)["dns_unset"] and a.status()["health"] == "degraded"
    (tools / "resolvconf").write_text(f'#!/bin/sh\necho "$@" >{calls}\n')
    wait_for(lambda: "dns_unset" not in warnings(a), "another try")
    a.stop()
    assert calls.read_text().replace("tun.", "") == "-d sl0 -f\n"


PRYING_POLICY = """
import pathlib
def policy(paths, settings): return [1] * len(paths)
def readable(name):
    try:
        return bool(pathlib.Path(name).read_bytes())
    except PermissionError:
        return False
pathlib.Path({out!r}).write_text(str([readable(name) for name in {names!r}]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not sandbox.is_possible(), reason="this kernel has no Landlock")
def test_the_monitor_cannot_read_keys(network, pair):
    a, _ = pair
    shared = keys.encode(keys.generate())
    for name in ("other.key", "notes.txt"):
        (a.folder / name).write_text(shared)
    a.peers[0] |= {"PresharedKey": shared, "Policy": "policy.py"}
    inline = f"inline-{keys.decode(a.peers[0]['PublicKey']).hex()}.key"
    files = [str(a.folder / name) for name in ("private.key", "sl0.conf", "other.key", "notes.txt")]
    out = a.folder / "pried"
    (a.folder / "policy.py").write_text(PRYING_POLICY.format(out=str(out), names=[inline, *files]))
    a.start()
    assert wait_for(lambda: out.exists() and out.read_text(), "the policy") == str(
        [False] * 4 + [True]
    )
    wait_for(a.report, "the monitor's report")


@pytest.mark.slow
def test_everything_runs_with_only_cap_net_admin(network, pair):
    a, b = pair
    user = ("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups")
    user += ("--inh-caps=-all,+net_admin", "--ambient-caps=-all,+net_admin")
    probe = "import os, surelink; os.open('/dev/net/tun', os.O_RDWR)"
    # By way of env, since setpriv still has root's powers when it looks for its command.
    if (
        not shutil.which("setpriv")
        or a.node.run(*user, "env", sys.executable, "-c", probe, check=False).returncode
    ):
        pytest.skip("another user cannot read this checkout, or open /dev/net/tun")
    a.interface |= {"Isolate": "true", "Metrics": "on", "Timing": None}
    a.peers[0] |= {"Congestion": None, "Endpoint": "localhost:1", "Fallback": "198.51.100.2:4500"}
    a.peers[0] |= {"DataCap": "9TB"}
    a.interface["LanDevices"] = "host_a"
    network.folder.chmod(0o755)
    for path in (a.folder, a.write_conf(), a.folder / "private.key"):
        os.chown(path, 54321, 54321)

    def surelink(*words):
        return a.node.run(*user, *SURELINK, *words, env=a.environment, cwd="/", check=False)

    assert surelink("block", a.conf).returncode == 0
    a._spawn(*user, *SURELINK, "run", a.conf, env=a.environment, cwd="/")
    start_all(b)
    wait_for(a.report, "the monitor's report")
    assert Path(f"/proc/{a.monitor_pid}/status").read_text().count("\t" + "0" * 16) >= 4
    assert udp_crosses(network) and surelink("reload", "sl0").returncode == 0
    wait_for(lambda: surelink("status", "sl0").returncode == 0, "health")
    assert a.stop() == 0 and surelink("unblock", "sl0").returncode == 0
    assert "restarts in" not in a.log


@pytest.mark.slow
def test_an_uplink_in_lan_devices_and_a_lan_with_a_peers_prefix_are_named(network, pair):
    a, b = pair
    a.interface["LanDevices"] = "host_a, rout*"
    start_all(a, b)
    assert health_and(a, "wan_inside") == ("degraded", True)
    a.interface["LanDevices"] = None
    a.reload()
    a.node.ip("address add 10.2.0.200/24 dev host_a")
    assert health_and(a, "lan_overlaps") == ("degraded", True) and "wan_inside" not in warnings(a)


@pytest.mark.slow
def test_block_before_a_restart_keeps_the_lan_that_isolate_had_found(network, pair):
    a, _ = pair
    a.interface["Isolate"] = "true"
    a.start()
    a.wait_until_running()
    a.stop()
    assert a.command("block", a.conf).returncode == 0
    assert network["host_a"].run("ping", "-c1", "-W2", "10.1.0.1", check=False).returncode == 0
