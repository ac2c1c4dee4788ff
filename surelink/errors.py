"""Errors that the operator can put right."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class SurelinkError(Exception):
    """Its text says what is wrong and what to do, and never holds a secret."""


class ConfigError(SurelinkError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")
        self.line = line


class ConfigErrors(ConfigError):
    """All the mistakes in a file, a line of text each. `line` is that of the first."""

    MOST_SHOWN = 100

    def __init__(self, mistakes: Iterable[ConfigError]) -> None:
        ordered = sorted(mistakes, key=lambda mistake: mistake.line)
        lines = list(dict.fromkeys(map(str, ordered)))
        if len(lines) > self.MOST_SHOWN:
            lines[self.MOST_SHOWN :] = [f"and {len(lines) - self.MOST_SHOWN} more mistakes"]
        SurelinkError.__init__(self, "\n".join(lines))
        self.line = ordered[0].line


class Note(NamedTuple):
    """A warning about a line of a .conf file."""

    line: int
    text: str
