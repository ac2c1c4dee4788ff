"""Packs folders into the cpio archive from which Linux fills its first file system."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path


def write(archive: Path, folders: Mapping[str, Path]) -> None:
    """Each folder goes to the place in the guest that its key names. Root owns every file."""
    with archive.open("wb") as file:
        for place, folder in folders.items():
            for path in (folder, *sorted(folder.rglob("*"))):
                name = Path(place, path.relative_to(folder))
                file.write(_entry(str(name), path.lstat().st_mode, _contents(path)))
        file.write(_entry("TRAILER!!!", 0, b""))


def _contents(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(path.readlink())
    return path.read_bytes() if path.is_file() else b""


def _entry(name: str, mode: int, data: bytes) -> bytes:
    """In the "newc" format. With one link to each file, inode numbers do not matter."""
    encoded = os.fsencode(name) + b"\0"
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(encoded), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + encoded
    return b"".join(part + bytes(-len(part) % 4) for part in (head, data))
