"""Builds the embedded driver into the wheel. The rest is in pyproject.toml."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

SOURCE = Path(__file__).parent.resolve()
NATIVE = ("surelink-driver", "surelink.click", "ethernet.click")
NEEDS = "apt install g++ make autoconf libssl-dev liblz4-dev libisal-dev"


def compile_in(folder: Path) -> Path:
    steps = [] if (SOURCE / "configure").exists() else [(["autoconf"], SOURCE)]
    steps += [
        (["sh", str(SOURCE / "configure"), "--without-click", "CXXFLAGS=-O2"], folder),
        (["make", f"-j{os.cpu_count() or 1}", "product"], folder),
    ]
    try:
        for command, where in steps:
            subprocess.run(command, cwd=where, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"cannot build the driver: {error}\nIt needs: {NEEDS}") from None
    return folder


class BuildWithDriver(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # which uses the checkout's build folder
            return
        native = Path(self.build_lib, "surelink", "native")
        native.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            built = os.environ.get("SURELINK_BUILD") or compile_in(Path(scratch))
            for name in NATIVE:
                shutil.copy(Path(built, name), native)


class ForThisPlatform(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(distclass=ForThisPlatform, cmdclass={"build_py": BuildWithDriver})
