"""The README's first command."""

import os
import re
import subprocess
import sys

import pytest

from lab.demo import FILE_SIZE, STEP
from support.graphs import ROOT

pytestmark = pytest.mark.slow


def demo(driver, folder, *wrapper):
    result = subprocess.run(
        [*wrapper, sys.executable, "-m", "lab.demo", "--driver", driver.name, "--output", folder],
        env={**os.environ, "PYTHONPATH": str(ROOT / "scripts")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The file arrived intact." in result.stdout
    assert (folder / "lan-and-wan.png").read_bytes().startswith(b"\x89PNG")
    rows = [line.split() for line in result.stdout.splitlines() if re.match(r" *\d+\.\ds ", line)]
    assert {row[-1] for row in rows} - {"-"} in ({"1400"}, {"1460"})
    lan_bytes = [float(row[1]) * 1e6 / 8 * STEP for row in rows]
    assert lan_bytes[0] < 0.003 * FILE_SIZE and sum(lan_bytes) > 0.95 * FILE_SIZE
    return result.stdout


@pytest.mark.usefixtures("namespaces")
def test_in_namespaces(driver, tmp_path):
    assert "network namespace" in demo(driver, tmp_path)


@pytest.mark.usefixtures("namespaces")
def test_root_without_capabilities_falls_back_to_loopback(either_driver, tmp_path):
    output = demo(either_driver, tmp_path, "setpriv", "--bounding-set=-all", "--inh-caps=-all")
    assert "cannot create and set up a network namespace" in output
    assert "over loopback UDP instead" in output
