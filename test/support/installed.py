"""Installations outside the checkout."""

import re
import subprocess
import sys

from surelink import drivers


def make(*arguments):
    command = ["make", "-C", drivers.build_folder(), f"PYTHON={sys.executable}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def unit_commands(prefix, unit, key):
    text = (prefix / f"lib/systemd/system/{unit}@.service").read_text()
    return re.findall(rf"^{key}=(.*)", text, re.M)
