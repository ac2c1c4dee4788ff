"""The files that a .conf file names."""

import os
import re
import shlex
import stat
import symtable
from pathlib import Path

from surelink import keys
from surelink.config.schema import Fields


def file(fields: Fields, key: str) -> Path | None:
    name: str | None = fields.optional(key, str, None)
    return Path(os.path.abspath(fields.path.parent / name)) if name else None


def secret(
    fields: Fields, key: str, name: str, inline: dict[str, bytes]
) -> tuple[Path, bytes] | None:
    """The file and the value of `key`, or of the file that is named beside it. A key that stands in
    the .conf file goes into `inline`, to be written to `name` in the gateway's folder."""
    value = fields.optional(key, keys.decode, None)
    if value and fields.has(f"{key}File"):
        fields.refuse(key, f"{key}File is set too; remove one of the two")
    path = fields.path if value else key_file(fields, f"{key}File")
    if path:
        warn_if_readable(fields, key if value else f"{key}File", path)
    if value:
        inline[name] = value
        return Path(name), value
    return (path, keys.read_file(path)) if path else None


def warn_if_readable(fields: Fields, key: str, path: Path) -> None:
    if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        fix = f"chmod 600 {shlex.quote(str(path))}"
        fields.warn(key, f"others can read the key in {path}; run: {fix}")


def key_file(fields: Fields, key: str) -> Path | None:
    path = file(fields, key)
    if path is None:
        return None
    if re.search(r"[A-Za-z0-9+/]{43}=", fields.optional(key, str, "")):
        fields.refuse(key, f"{key} looks like a key; write {key[:-4]}, or name a file")
        return None
    try:
        if not path.exists() or path.is_file():
            keys.read_file(path)
            return path
        fields.refuse(key, f"{key}: {path} is not a regular file; name the key's file")
    except OSError as error:
        fix = "; create it with `surelink genkey`" if isinstance(error, FileNotFoundError) else ""
        fields.refuse(key, f"{key}: cannot read {path}: {error.strerror}{fix}")
    except ValueError as error:
        fields.refuse(key, f"{key}: {path} {error}, as `surelink genkey` prints them")
    return None


def python_file(fields: Fields, key: str, function: str) -> Path | None:
    """It must define that function. It is parsed, but not run."""
    path = file(fields, key)
    if path is None:
        return None
    if not os.path.isfile(path):
        fields.refuse(key, f"{key} names no file; give one with Python code")
        return None
    try:
        names = symtable.symtable(path.read_text(), path.name, "exec").get_identifiers()
    except (OSError, SyntaxError, ValueError) as error:
        fields.refuse(key, f"{key}: {path}: {error}; name a Python file")
        return None
    if function not in names:
        fields.refuse(key, f"{key}: {path} has no function {function}; define it")
    return path
