"""Runs the C++ tests of core/, one suite at a time."""

import re
import subprocess
from pathlib import Path

import pytest

from surelink import drivers

SOURCES = "".join(path.read_text() for path in (Path(__file__).parent / "core").glob("*.cc"))


@pytest.mark.parametrize("suite", sorted(set(re.findall(r"^TEST(?:_F)?\((\w+),", SOURCES, re.M))))
def test_suite(suite):
    command = [drivers.build_folder() / "core-test", f"--gtest_filter={suite}.*", "--gtest_brief=1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout
    assert re.search(r"PASSED  \] [1-9]", result.stdout)
