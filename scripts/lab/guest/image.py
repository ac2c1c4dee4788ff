"""What the guest boots from. It is made once, and kept in build/guest."""

from __future__ import annotations

import platform
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from lab.guest import initramfs, kernel, userland
from lab.guest.packages import Unavailable

FOLDER = Path(__file__).resolve().parents[3] / "build/guest"
KERNEL, INITRAMFS = FOLDER / "kernel/vmlinuz", FOLDER / "initramfs"
QEMU = "qemu-system-x86_64"

_ROOT = FOLDER / "root"
_HOST_PACKAGES = {
    "apt-get": "apt",
    QEMU: "qemu-system-x86",
    "gcc": "gcc",
    "make": "make",
    "xz": "xz-utils",
}


def is_prepared() -> bool:
    return KERNEL.exists() and INITRAMFS.exists()


def prepare() -> list[str]:
    """Makes what is missing, and returns the versions of what the guest runs."""
    if platform.machine() != "x86_64":
        raise Unavailable(
            "the IP-TFS module is built with the host's gcc, which must be for x86-64"
        )
    if missing := [name for program, name in _HOST_PACKAGES.items() if not shutil.which(program)]:
        raise Unavailable(f"these Debian packages are not installed: {' '.join(missing)}")
    versions = [
        _once(_ROOT, userland.build),
        _once(KERNEL.parent, lambda folder, scratch: kernel.build(folder, _ROOT, scratch)),
    ]
    # This takes a second, and is done each time so that the agent is never an old one.
    inside = Path(__file__).parent / "inside"
    packed = INITRAMFS.with_suffix(".new")
    initramfs.write(packed, {".": _ROOT, "modules": KERNEL.parent / "modules", "inside": inside})
    packed.replace(INITRAMFS)
    return versions


def _once(folder: Path, build: Callable[[Path, Path], str]) -> str:
    """The folder appears whole or not at all, so a run that is cut short does no harm."""
    if not folder.exists():
        print(f"Fetching and making {folder}", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=FOLDER) as scratch:
            made = Path(scratch, "made")
            version = build(made, Path(scratch))
            (made / "version").write_text(version)
            made.rename(folder)
    return (folder / "version").read_text()
