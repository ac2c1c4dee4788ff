"""The test command itself: which tests it chooses, and what a time-out leaves behind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lab.node import wait_for
from support.graphs import ROOT
from support.processes import is_gone

pytestmark = pytest.mark.slow

QUICK_AND_SLOW = """
import pytest

def test_quick(): pass

@pytest.mark.slow
def test_long(): pass
"""
HANGS = """
import signal
from pathlib import Path

def test_hangs(network):
    network.add("a")
    stray = network["a"].run("sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 & echo $!").stdout
    child = network["a"].spawn("sleep", 1000)
    Path("left").write_text(f"{network.folder} {child.pid} {stray}")
    signal.setitimer(signal.ITIMER_REAL, 0.01)  # brings the default time-out forward
    child.wait()
"""


def run_tests(folder, source, *arguments):
    """With the project's settings and fixtures. Returns the output."""
    (folder / "test").mkdir()
    (folder / "test/test_sample.py").write_text(source)
    for name in ("pyproject.toml", "test/conftest.py"):
        shutil.copy(ROOT / name, folder / name)
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}:{ROOT / 'scripts'}"}
    command = [sys.executable, "-m", "pytest", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout


@pytest.mark.parametrize(
    ("arguments", "summary"),
    [
        ((), "1 passed, 1 deselected"),
        (("-n1",), "1 passed in"),
        (("-n1", "--all"), "2 passed in"),
        (("test/test_sample.py",), "2 passed in"),
        (("-k", "long"), "1 passed, 1 deselected"),
    ],
)
def test_slow_tests_run_when_they_are_asked_for(tmp_path, arguments, summary):
    assert summary in run_tests(tmp_path, QUICK_AND_SLOW, *arguments).splitlines()[-1]


def test_a_time_out_fails_the_test_and_leaves_nothing_behind(namespaces, tmp_path):
    output = run_tests(tmp_path, HANGS, "-n1")
    assert "Timeout" in output and "1 failed" in output
    folder, *pids = (tmp_path / "left").read_text().split()
    wait_for(lambda: all(map(is_gone, pids)), "the node's processes to end")
    assert not Path(folder).exists()
