"""The layout of clickfs. Nothing is remembered, so each answer is about the present graph."""

from __future__ import annotations

import errno
from dataclasses import dataclass

from ppm.handlers import HandlerError, Handlers


@dataclass(frozen=True)
class Handler:
    name: str  # as the control socket knows it
    flags: str  # as `handlers` lists them

    @property
    def readable(self) -> bool:
        return "r" in self.flags

    @property
    def writable(self) -> bool:
        return "w" in self.flags

    @property
    def raw(self) -> bool:
        return "%" in self.flags


# A folder's entries by name. None stands for another folder.
Entries = dict[str, Handler | None]


class Tree:
    """Paths start with a slash. One that leads nowhere raises FileNotFoundError."""

    def __init__(self, router: Handlers) -> None:
        self._router = router

    def entry(self, path: str) -> Handler | None:
        if path in ("/", "/.h", "/.e"):  # These are there even while the router is not.
            return None
        folder, _, name = path.rpartition("/")
        entries = self.entries(folder)
        if name not in entries:
            raise _missing(path)
        return entries[name]

    def entries(self, path: str) -> Entries:
        folder = path.strip("/")
        parent, _, last = folder.rpartition("/")
        if last == ".h":
            return self._handlers(parent)
        elements = self._router.read("list").splitlines()[1:]
        if ".e" not in (folder, parent):
            return self._named(folder, elements)
        numbered = {str(number): element for number, element in enumerate(elements)}
        if folder == ".e":
            return dict.fromkeys(numbered)
        if last not in numbered:
            raise _missing(path)
        return self._handlers(numbered[last])

    def _named(self, folder: str, elements: list[str]) -> Entries:
        """The top, an element or a compound. A part hides a handler of the same name."""
        entries: Entries = {}
        if not folder:
            entries = {**self._handlers(""), ".h": None, ".e": None}
        elif folder in elements:
            entries = {**self._handlers(folder), ".h": None}
        prefix = f"{folder}/" if folder else ""
        for element in elements:
            if element.startswith(prefix):
                entries[element.removeprefix(prefix).partition("/")[0]] = None
        if not entries:
            raise _missing(folder)
        return entries

    def _handlers(self, element: str) -> Entries:
        try:
            listing = self._router.read(_full_name(element, "handlers"))
        except HandlerError as error:
            raise _missing(element) from error
        rows = (line.partition("\t") for line in listing.splitlines())
        return {
            name: Handler(_full_name(element, name), flags)
            for name, _, flags in rows
            if not name.startswith(".") and "/" not in name
        }


def _full_name(element: str, handler: str) -> str:
    return f"{element}.{handler}" if element or "." in handler else handler


def _missing(path: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, "no such element or handler", path)
