"""The guest's programs: strongSwan, and enough of a system to run it and the agent."""

from __future__ import annotations

import shutil
from pathlib import Path

from lab.guest.packages import Suite, unpack, version_of

SUITE = "forky"  # IP-TFS needs strongSwan 6.0.2, and Debian 13 has 6.0.1
PACKAGES = (
    *("strongswan-charon", "strongswan-swanctl", "libstrongswan-standard-plugins"),
    *("busybox", "iproute2", "python3-minimal"),
    "libelf1t64",  # for the kernel's objtool
)


def build(root: Path, scratch: Path) -> str:
    """Fills the folder `root`, and returns strongSwan's version."""
    suite = Suite(SUITE, scratch / "apt")
    packages = suite.download(*suite.with_dependencies(*PACKAGES))
    for package in packages.values():
        unpack(package, root)
    for unused in ("usr/share/doc", "usr/share/locale", "usr/share/man"):
        shutil.rmtree(root / unused, ignore_errors=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    return f"strongSwan {version_of(packages['strongswan-charon'])}"
