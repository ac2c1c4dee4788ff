"""Whole gateways: the release as a live peer, the status JSON, the metrics, and an experiment."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from lab.churn import Churn
from lab.gateway import site_pair, start_all
from lab.node import LabError, wait_for
from lab.soak.__main__ import soak
from lab.topologies import two_sites
from release import gateways, history
from support.guards import FULL, in_the_clear, lure
from support.lans import assert_tcp_crosses

VARIANTS = {
    "post-quantum": {},
    "defaults": {},
    "bare RFC 9347": {"Congestion": "off"},
    "unpadded": {"Padding": "off"},
    "loss window": {"LossWindow": 8, "Compress": "flow", "PresharedKeyFile": "../psk"},
}


def test_status_and_metrics_keep_their_names_and_types(network, either_driver, recorded):
    gateway = gateways.start_with_every_feature(network, either_driver.name)

    def changed_metrics():
        now = gateways.metrics(gateway)
        return {n: now.get(n) for n, then in recorded["metrics"].items() if now.get(n) != then}

    def changed_fields():
        now = gateways.status_types(gateway)
        return {
            name: now.get(name, "missing")
            for name, then in recorded["status"].items()
            if name not in now or (then and now[name] and then != now[name])
        }

    with suppress(LabError):  # some need the monitor's first figures
        wait_for(lambda: not changed_metrics(), "every metric", 30)
    assert (changed_metrics(), changed_fields()) == ({}, {})
    assert gateway.stop() == 0
    assert set(gateway.status()) >= {"name", "health", "warnings", "leak_bound_bps"}


def keys_in_use(gateway):
    return gateway.read("SurelinkESP", "spi_out")


def rekey(asking, other):
    before = keys_in_use(asking), keys_in_use(other)
    with asking.handlers() as handlers:
        (name,) = (name for name, kind in handlers.elements().items() if kind == "SurelinkESP")
        handlers.write(f"{name}.rekey")
    wait_for(lambda: keys_in_use(asking) != before[0] and keys_in_use(other) != before[1], "keys")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("release_is", ["caller", "listener"])
def test_the_release_is_a_peer(built, network, driver, monkeypatch, request, release_is, variant):
    if variant == "post-quantum":  # which we then offer, and the release does not know
        request.getfixturevalue("ml_kem")
    monkeypatch.chdir(network.folder)
    two_sites.build(network)
    # Two gateways in strict timing would each want a CPU of this machine to itself.
    caller, listener = site_pair(
        network,
        driver.name,
        interface={"Timing": "relaxed"},
        peer={"Congestion": None, **VARIANTS[variant]},
    )
    (network.folder / "psk").write_text(caller.public_key)
    listener.peers[0]["Endpoint"] = None
    old, new = (caller, listener) if release_is == "caller" else (listener, caller)
    gateways.use_release(old)
    start_all(listener, caller)
    assert Path(f"/proc/{old.driver_pid}/exe").resolve().parent == built.resolve()

    assert_tcp_crosses(network, size=100_000)
    for version, ends in ((4, (old, new)), (6, (new, old))):
        rekey(*ends)
        assert_tcp_crosses(network, version, size=100_000)
    if variant == "defaults":
        wait_for(lambda: probes_are_acked(old) and probes_are_acked(new), "acks of probes", 60)
    if variant == "loss window":
        assert "no_reserve" in [warning["code"] for warning in new.status()["warnings"]]
    for gateway in (old, new):
        assert "bad_icv" not in gateway.read("SurelinkESP", "drop_details")[0]

    # After an upgrade, the new command meets a gateway that the old one has started.
    old.environment = new.environment | {"SURELINK_RUN_DIR": old.environment["SURELINK_RUN_DIR"]}
    assert [path["state"] for path in old.status()["peers"][0]["paths"]] == ["up"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_release_is_a_peer_through_every_fault_of_the_soak(built, namespaces, monkeypatch):
    monkeypatch.chdir("/")
    figures, wrong = soak("embedded", 25, 0.5, 1, gateways.use_release)
    assert [name for name in wrong if "memory" not in name] == [], figures
    assert all(figures[fault] for fault in ("damage", "hung_uplink", "broken_nat_entry", "kill"))


def probes_are_acked(gateway):
    return any(figures["probes"] > figures["lost"] for figures in gateway.report().values())


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_releases_example_experiment_runs(source, namespaces, either_driver, tmp_path):
    history.run(
        *(sys.executable, "-m", "lab.experiment", source / "examples/experiment.py"),
        *("--case", "delay", "--runs", 1, "--time-scale", 0.2),
        *("--driver", either_driver.name, "--output", tmp_path),
        cwd=history.ROOT / "scripts",
    )
    figures = json.loads((tmp_path / "experiment.json").read_text())["cases"]["delay"]["figures"]
    assert figures["delivered, Mbit/s"]["median"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("allowed", ["10.2.0.0/24, fd00:2::/64, 10.3.0.0/24", FULL])
def test_the_releases_guards_are_taken_over_with_no_gap(source, network, monkeypatch, allowed):
    monkeypatch.chdir(network.folder)
    churn = Churn(network, None, full=False, seed=0)
    a, settings = churn.a, dict(churn.a.peers[0])
    a.peers[0]["AllowedIPs"] = allowed
    old = history.environment(a.environment)
    a.node.run(sys.executable, "-m", "surelink", "block", a.write_conf(), env=old)
    assert a.node.run("ip", "route", "get", "10.2.0.2", check=False).returncode
    a.peers[0] = settings
    with churn:
        assert churn.clear_packets == 0
    left = a.node.run("sh", "-c", "ip route show proto 83; ip rule; ip -6 rule").stdout
    assert "10.2.0.0" not in left and "10.3.0.0" not in left and "3200" not in left
    assert a.status()["host"]["retired"] == ([] if allowed == FULL else ["10.3.0.0/24"])


@pytest.mark.slow
def test_the_releases_classes_for_the_host_still_guard_it(network):
    two_sites.build(network)
    lure(network)
    a, _ = site_pair(network, interface={"Isolate": "true"})
    script = """if True:
        import pathlib, sys
        from surelink import config, isolation, routing
        loaded, folder = config.load(pathlib.Path(sys.argv[1])), pathlib.Path(sys.argv[1]).parent
        guards, isolated = routing.Guards(loaded), isolation.Isolation(loaded)
        guards.install()
        isolated.install(isolation.lan_of(loaded))
        isolated.confirm(folder)
        inside = isolation.state("sl0", folder).inside
        print(routing.wan_devices(loaded), isolation.tables(), inside)
        if sys.argv[2:]:
            routing.remove_all()
            isolation.remove(isolation.tables())
    """
    said = a.node.run(sys.executable, "-c", script, a.write_conf()).stdout
    assert said == "{'router'} ['surelink_sl0'] ['host_a', 'lo', 'sl0']\n"
    assert in_the_clear(network) == 0
    a.node.run(sys.executable, "-c", script, a.conf, "and remove")
    assert in_the_clear(network) == 4
