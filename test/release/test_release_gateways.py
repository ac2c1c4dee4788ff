"""Whole gateways: the release as a live peer, the status JSON, the metrics, and an experiment."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from lab.gateway import site_pair, start_all
from lab.node import LabError, wait_for
from lab.topologies import two_sites
from release import gateways, history
from support.lans import assert_tcp_crosses

VARIANTS = {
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
def test_the_release_is_a_peer(built, network, driver, monkeypatch, release_is, variant):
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
