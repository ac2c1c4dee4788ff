"""The guest's kernel, and its modules in the order in which they load."""

from __future__ import annotations

import lzma
import re
import shutil
from graphlib import TopologicalSorter
from pathlib import Path

from lab.guest import iptfs_module
from lab.guest.packages import Suite, Unavailable, unpack, version_of

SUITE = "trixie-backports"  # IP-TFS came in Linux 6.14, and Debian 13 has 6.12
MODULES = ("virtio_net", "aesni_intel", "ctr", "gcm", "seqiv", "xfrm_user", "esp4", "xfrm_iptfs")


def build(folder: Path, root: Path, scratch: Path) -> str:
    """Puts `vmlinuz` and `modules/` in the folder, and returns the kernel's version."""
    suite = Suite(SUITE, scratch / "apt")
    # The packages' names change with each backport, so ask which is the current one.
    found = re.search(r"linux-image-((\d+\.\d+)\S*)-amd64", suite.describe("linux-image-amd64"))
    if not found:
        raise Unavailable(f"{SUITE} has no kernel")
    abi, series, release = found[1], found[2], f"{found[1]}-amd64"
    packages = suite.download(
        *(f"linux-{part}-{release}" for part in ("base", "binary", "modules", "headers")),
        *(f"linux-headers-{abi}-common", f"linux-kbuild-{abi}", f"linux-source-{series}"),
    )
    tree = scratch / "tree"
    for package in packages.values():
        unpack(package, tree)
    installed = tree / "usr/lib/modules" / release
    files = {_name_of(path): path for path in installed.rglob("*.ko.xz")}
    built_in = {
        _name_of(Path(path)) for path in (installed / "modules.builtin").read_text().split()
    }
    if "xfrm_iptfs" not in files.keys() | built_in:
        files["xfrm_iptfs"] = iptfs_module.build(tree, release, root, scratch / "iptfs")
    (folder / "modules").mkdir(parents=True)
    shutil.copy(installed / "vmlinuz", folder)
    wanted = [name for name in MODULES if name not in built_in]
    for number, (name, module) in enumerate(_in_loading_order(wanted, files)):
        (folder / f"modules/{number:02}-{name}.ko").write_bytes(module)
    return f"Linux {version_of(packages[f'linux-binary-{release}'])}"


def _name_of(module: Path) -> str:
    return module.name.partition(".")[0].replace("-", "_")


def _in_loading_order(wanted: list[str], files: dict[str, Path]) -> list[tuple[str, bytes]]:
    """Those modules and all that they depend on, by name and uncompressed."""
    modules: dict[str, bytes] = {}
    needs: dict[str, list[str]] = {}
    pending = list(wanted)
    while pending:
        if (name := pending.pop()) not in modules:
            data = files[name].read_bytes()
            modules[name] = lzma.decompress(data) if files[name].suffix == ".xz" else data
            listed = re.findall(rb"\0depends=([\w,-]+)\0", modules[name])
            needs[name] = re.findall(r"\w+", b",".join(listed).decode().replace("-", "_"))
            pending += needs[name]
    return [(name, modules[name]) for name in TopologicalSorter(needs).static_order()]
