"""Runs the C++ tests, one suite at a time."""

import re
import subprocess
from pathlib import Path

import pytest

from surelink import drivers


def suites(folder):
    """The sources under test/FOLDER are built into the program FOLDER-test."""
    sources = "".join(path.read_text() for path in (Path(__file__).parent / folder).rglob("*.cc"))
    names = set(re.findall(r"^(?:TYPED_)?TEST(?:_[FP])?\(\s*(\w+),", sources, re.M))
    marks = dict.fromkeys(("Collision", "FlowShares"), pytest.mark.native)
    return [pytest.param(f"{folder}-test", n, marks=marks.get(n, ())) for n in sorted(names)]


@pytest.mark.parametrize(("program", "suite"), suites("core") + suites("runtime"))
def test_suite(program, suite):
    wanted = f"--gtest_filter={suite}.*:*/{suite}.*:{suite}/*.*"
    command = [drivers.build_folder() / program, wanted, "--gtest_brief=1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"PASSED  \] [1-9]", result.stdout)


def test_the_hybrid_handshake_with_real_ml_kem(ml_kem):
    test_suite("core-test", "Hybrid")
