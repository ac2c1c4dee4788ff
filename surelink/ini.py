"""The syntax of a .conf file: sections of `Key = value` lines, with their line numbers."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

from surelink.errors import ConfigError, SurelinkError

MAX_FILE_SIZE = 1 << 20


@dataclass(frozen=True)
class Entry:
    key: str
    value: str
    line: int


@dataclass(frozen=True)
class Section:
    name: str
    line: int
    entries: list[Entry] = field(default_factory=list)


def read(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", _text(path)), start=1):
        line = re.sub(r"#.*|(^|\s);.*", "", raw).strip()
        if not line:
            continue
        if header := re.fullmatch(r"\[\s*([A-Za-z]{1,32})\s*\]", line):
            sections.append(Section(header[1], number))
            continue
        # A line that does not fit may be a pasted secret, so it is not quoted back.
        entry = re.fullmatch(r"([A-Za-z][\w-]{0,31})\s*=\s*(.*)", line)
        if not entry:
            raise ConfigError(path, number, "expected Key = value, or a [Section]")
        if not sections:
            raise ConfigError(
                path, number, f"{entry[1]} is in no section; put [Interface] above it"
            )
        value = re.sub(r"\s", " ", entry[2])
        if not value.isprintable():
            raise ConfigError(path, number, f"{entry[1]} has an unprintable character; retype it")
        sections[-1].entries.append(Entry(entry[1], value, number))
    return sections


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise SurelinkError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_FILE_SIZE:
        raise ConfigError(path, 1, "the file is over 1 MiB; is it the right one?")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    # Bytes from another encoding are harmless in a comment, and unprintable in a value.
    return data.decode("utf-8-sig", errors="surrogateescape")
