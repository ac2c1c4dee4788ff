"""`surelink monitor` on a hand-written graph in real time, over both transports."""

import json
import subprocess
import sys

import pytest

from lab.loopback import router
from lab.node import wait_for
from support.graphs import PRELUDE, write_keys
from support.multipath import sites
from surelink import process

MONITOR = [sys.executable, "-m", "surelink", "monitor"]


@pytest.mark.slow
def test_it_steers_a_graph_and_outlasts_a_swap_and_a_restart(driver, tmp_path, transport, cleanup):
    write_keys(tmp_path)
    clean = PRELUDE + sites(congestion="off", link="{name}_wan :: Null", dumps=False)
    narrow = "Queue(2) -> SlotScheduler(500kbps, LEAD 2ms)"
    lossy = [clean.replace(f"a{n}_wan :: Null", narrow) for n in (0, 1)]

    def in_use(handlers, site):
        return [float(word) > 0 for word in handlers.read(f"{site}_split.weights").split()]

    with router(driver, tmp_path, "r", "-e", clean) as handlers:
        report = tmp_path / "report.json"
        command = [*MONITOR, transport(tmp_path / "r.sock"), "--window", "2s", "--report", report]
        monitor = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        cleanup.callback(process.stop, monitor)
        wait_for(lambda: handlers.read("a1/sampler.peer_verdict") == "good", "the first verdicts")
        handlers.write("hotconfig", lossy[1])
        wait_for(lambda: handlers.read("b1/sampler.peer_verdict") == "lossy", "the verdict")

        def only_a_has_left():
            figures = json.loads(report.read_text())
            weights = in_use(handlers, "a"), in_use(handlers, "b")
            losses = figures["a1/sampler"]["lost"] > 0, figures["b1/sampler"]["lost"] > 0
            return (weights, losses) == (([True, False], [True, True]), (True, False))

        wait_for(only_a_has_left, "the weights and the report")
    (tmp_path / "r.sock").unlink(missing_ok=True)
    with router(driver, tmp_path, "r", "-e", lossy[0]) as handlers:
        wait_for(lambda: in_use(handlers, "a") == [False, True], "the monitor to go on")
        assert process.stop(monitor) == 0
        assert in_use(handlers, "a") == [False, True]
    assert "a1/sampler: lossy, was good" in monitor.communicate()[1]


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--policy", "x = 1", "must define policy"),
        ("--policy", "import absent", "ModuleNotFoundError"),
        ("--settings", '{"a": {"widow": 1}}', "no setting widow"),
        ("--settings", '{"a": {"window": "1"}}', "window must be a number from 1 to 300"),
        ("--settings", "[", "Expecting value"),
    ],
)
def test_a_bad_file_is_refused_at_the_start(tmp_path, option, content, message):
    (tmp_path / "file").write_text(content)
    command = [*MONITOR, tmp_path / "control", option, tmp_path / "file"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr
