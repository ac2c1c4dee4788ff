"""A real FUSE mount of a running router, served by a child process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from lab.node import PATIENCE, wait_for
from ppm.clickfs.mount import MountError, load_fuse

ROOT = Path(__file__).parents[2]
SERVE = """
import sys
from pathlib import Path
from ppm.clickfs.mount import serve
serve(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
"""


def need_fuse() -> None:
    """Skips the test unless this process could mount."""
    try:
        load_fuse()
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except (MountError, OSError) as error:
        pytest.skip(f"FUSE is not available: {error}")
    status = Path("/proc/self/status").read_text()
    sys_admin = int(status.split("CapBnd:")[1].split()[0], 16) >> 21 & 1
    if not sys_admin:
        pytest.skip("FUSE is not available: mounting needs CAP_SYS_ADMIN")


def is_mounted(folder: Path) -> bool:
    """Unlike `os.path.ismount`, this sees a mount whose server has died."""
    name = os.path.realpath(folder).replace(" ", r"\040")
    return any(line.split()[1] == name for line in Path("/proc/mounts").read_text().splitlines())


@contextmanager
def mounted(
    control: Path, folder: Path, timeout: float = PATIENCE
) -> Iterator[subprocess.Popen[bytes]]:
    """Mounts the router, which must be listening, on `folder`, which is made if need be."""
    need_fuse()
    folder.mkdir(exist_ok=True)
    control, folder = control.absolute(), folder.absolute()
    command = [sys.executable, "-c", SERVE, str(control), str(folder), str(timeout)]
    process = subprocess.Popen(command, cwd=ROOT)
    try:
        wait_for(lambda: (folder / ".h").is_dir() or process.poll() is not None, "the mount")
        assert process.poll() is None, "the mount failed; see its standard error"
        yield process
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()
            if is_mounted(folder):
                subprocess.run(["fusermount3", "-uz", folder], check=True)
