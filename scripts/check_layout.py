#!/usr/bin/env python3
"""Checks that the C++ sources keep to the layout: scripts/check_layout.py [ROOT].

It reads `#include` lines only, so it needs no build. It prints one line for each fault, and exits
with 1 if there are any.
"""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Each stack lists its rows from the bottom up. A folder may use itself and the rows before its own,
# but not the others in its row.
STACKS = [
    [
        "core/base",
        "core/net",
        "core/crypto",
        "core/wire",
        "core/keys",
        "core/path",
        "core/shaping",
        "core/congestion",
        "core/probing",
        "core/repair",
        "core/routing",
        "core/dispersion",
        "core/limits",
        "core/mobility",
        "elements/runtime",
        "elements/api",
        "elements/io elements/security elements/shaping elements/probing elements/routing"
        " elements/dispersion elements/limits elements/mobility elements/repair",
    ],
    ["driver", "driver/stock"],
]
CLICK_API = "driver/include/click"
# These folders count as part of another.
PART_OF = {
    "core/mobility/persist": "core/mobility",
    CLICK_API: "driver",
    f"{CLICK_API}/standard": "driver",
}
MAY_USE = {
    folder: {folder, *" ".join(stack[:height]).split()}
    for stack in STACKS
    for height, row in enumerate(stack)
    for folder in row.split()
}
LAID_OUT = ("core/", "elements/", "driver/")
MAY_USE_OLD_PATHS = ("compat/", "test/release/")

# core/ is pure logic: it knows neither Click, nor files, sockets, threads or the process.
NOT_IN_CORE = re.compile(
    r"(click|clicknet|sys|linux|net|netpacket)/.*|iostream|fstream|cstdio|filesystem|thread"
    r"|csignal|(stdio|unistd|fcntl|poll|netdb|ifaddrs|dirent|syslog|signal|pthread)\.h"
)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
CPP_SUFFIXES = (".cc", ".hh", ".h")
# Tests and the manual hold C++ too.
READ_SUFFIXES = (*CPP_SUFFIXES, ".py", ".md")


@dataclass(frozen=True)
class Include:
    source: str
    line: int
    name: str  # as it is written
    target: str  # the path from the root, if the header is ours; otherwise the name

    def fault(self, reason: str) -> str:
        return f"{self.source}:{self.line}: {self.name}: {reason}"


def files_in(root: Path) -> set[str]:
    tops = [
        top for top in root.iterdir() if not top.name.startswith((".", "build")) and top.is_dir()
    ]
    paths = [*root.iterdir(), *(path for top in tops for path in top.rglob("*"))]
    return {
        path.relative_to(root).as_posix()
        for path in paths
        if path.suffix in READ_SUFFIXES and path.is_file()
    }


def old_paths(root: Path) -> set[str]:
    table = root / "compat/headers.txt"
    lines = table.read_text().splitlines() if table.exists() else []
    return {words[0] for line in lines if (words := line.partition("#")[0].split())}


def includes_of(root: Path, source: str, headers: set[str]) -> Iterator[Include]:
    text = (root / source).read_text(errors="replace")
    for match in INCLUDE.finditer(text):
        mark, name = match.groups()
        places = [name, name.removeprefix("surelink/")]  # headers are installed in surelink/
        if mark == '"':
            places.insert(0, posixpath.join(posixpath.dirname(source), name))
        if source.startswith("driver/"):
            places.append(f"driver/include/{name}")
        known = (place for place in map(posixpath.normpath, places) if place in headers)
        yield Include(source, text.count("\n", 0, match.start()) + 1, name, next(known, name))


def folder_of(path: str) -> str:
    folder = posixpath.dirname(path)
    return PART_OF.get(folder, folder)


def module_of(path: str, files: set[str]) -> str:
    """A header goes with its .cc and any stem_*.cc. All of Click's API is one module."""
    if path.startswith(CLICK_API):
        return CLICK_API
    folder, stem = posixpath.split(posixpath.splitext(path)[0])
    shorter = stem
    while path.endswith(".cc") and shorter:
        if f"{folder}/{shorter}.hh" in files:
            return f"{folder}/{shorter}"
        if folder == "driver" and f"{CLICK_API}/{shorter}.hh" in files:
            return CLICK_API
        shorter = shorter.rpartition("_")[0]
    return f"{folder}/{stem}"


def misplaced(sources: list[str]) -> Iterator[str]:
    for source in sources:
        folder = folder_of(source)
        if folder in ("core", "elements"):
            yield f"{source}: is loose at the top of {folder}/"
        elif folder not in MAY_USE:
            yield f"{source}: the table in scripts/check_layout.py has no folder {folder}"


def forbidden(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        user, used = folder_of(include.source), folder_of(include.target)
        if include.source.startswith("core/") and NOT_IN_CORE.fullmatch(include.name):
            yield include.fault("core/ may use neither Click nor I/O")
        elif user in MAY_USE and used in MAY_USE and used not in MAY_USE[user]:
            yield include.fault(f"{user} may not use {used}")


def cycles(includes: list[Include], files: set[str]) -> Iterator[str]:
    uses: dict[str, list[str]] = defaultdict(list)
    for include in includes:
        if include.target in files:
            user, used = module_of(include.source, files), module_of(include.target, files)
            if user != used and used not in uses[user]:
                uses[user].append(used)
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield f"cycle: {' -> '.join(cycle)}"
            uses[cycle[0]].remove(cycle[1])  # so that the next search finds another


def retired(includes: list[Include], old: set[str]) -> Iterator[str]:
    for include in includes:
        if include.source.startswith(MAY_USE_OLD_PATHS):
            continue
        if include.target in old or include.target.startswith("compat/"):
            yield include.fault("is kept only for code that was written for a release")


def faults(root: Path) -> list[str]:
    files = files_in(root)
    old = old_paths(root) - files  # a header that has stayed in its place may be used
    headers = files | old
    includes = [found for source in sorted(files) for found in includes_of(root, source, headers)]
    sources = {path for path in files if path.startswith(LAID_OUT) and path.endswith(CPP_SUFFIXES)}
    inside = [include for include in includes if include.source in sources]
    return [
        *misplaced(sorted(sources)),
        *forbidden(inside),
        *cycles(inside, sources),
        *retired(includes, old),
    ]


def main() -> int:
    found = faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1])
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
