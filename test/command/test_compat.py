"""The import paths of the release lead to the modules that took their place."""

import subprocess
import sys
from importlib import import_module

import pytest

from ppm.compat import MOVED, RENAMED


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("old", MOVED)
def test_an_old_module_is_its_successor(old):
    module = import_module(old)
    assert module is import_module(MOVED[old]) and module.__spec__.name == MOVED[old]
    assert all(hasattr(module, name) for name in RENAMED.get(old, {}))


@pytest.mark.parametrize(
    "script",
    [
        "import surelink.fence; surelink.fence.Fence",
        "from surelink import graph; graph.render",
        "from surelink.claim import claim, is_claimed, soon",
        "import sys, ppm.mount; ppm.mount.serve; assert 'surelink' not in sys.modules",
    ],
)
def test_an_old_path_may_be_the_first_import(script):
    result = python("-c", script)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_old_module_runs_as_a_program(tmp_path):
    result = python("-m", "surelink.names", tmp_path / "absent.json")
    assert "FileNotFoundError" in result.stderr and "absent.json" in result.stderr
