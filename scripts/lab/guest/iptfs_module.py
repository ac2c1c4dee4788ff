"""Builds xfrm_iptfs.ko, which Debian's kernels leave out, with the host's compiler."""

from __future__ import annotations

import shlex
import subprocess
from pathlib import Path

from lab.node import LabError

_SOURCES = ("xfrm_iptfs.c", "xfrm_inout.h", "trace_iptfs.h")

# The kernel was configured for a newer gcc than Debian 12 has. Neither option changes a layout.
_COMPILER = """#!/bin/sh
for word; do
    shift
    case $word in
    -fmin-function-alignment=* | -fstrict-flex-arrays=*) ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec gcc "$@"
"""


def build(tree: Path, release: str, root: Path, folder: Path) -> Path:
    """`tree` has the unpacked source, headers and kbuild packages, and `root` the guest's
    libraries. Works in `folder`, and returns the module."""
    folder.mkdir()
    archive = next(tree.glob("usr/src/linux-source-*.tar.xz"))
    members = [f"{archive.name.removesuffix('.tar.xz')}/net/xfrm/{name}" for name in _SOURCES]
    _run("tar", "-xf", archive, "-C", folder, "--strip-components=3", *members)
    trace = folder / "trace_iptfs.h"
    trace.write_text(trace.read_text().replace("../../net/xfrm", "."))
    (folder / "Kbuild").write_text("obj-m := xfrm_iptfs.o\nccflags-y := -I$(src)\n")
    _write_script(folder / "cc", _COMPILER)
    _lend_libraries(next(tree.glob("usr/lib/linux-kbuild-*")), root)
    _run(
        *("make", "-C", next(tree.glob("usr/src/linux-headers-*-common"))),
        f"O={tree}/usr/src/linux-headers-{release}",
        *(f"M={folder}", f"CC={folder}/cc", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"),
    )
    return folder / "xfrm_iptfs.ko"


def _lend_libraries(kbuild: Path, root: Path) -> None:
    """kbuild's programs need a newer libc than the host's, so each is run by the guest's loader."""
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = shlex.join([f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)])
    for path in [path for path in kbuild.rglob("*") if path.is_file() and not path.is_symlink()]:
        if path.read_bytes().startswith(b"\x7fELF"):
            program = shlex.quote(str(path.rename(f"{path}.elf")))
            # modpost and objtool find their helpers by their own names.
            _write_script(path, f'#!/bin/sh\nexec {loader} --argv0 "$0" {program} "$@"\n')


def _write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise LabError(f"cannot build the IP-TFS module; {command[0]} says:\n{done.stdout}")
