"""Errors that the operator can put right."""

from pathlib import Path
from typing import NamedTuple


class SurelinkError(Exception):
    """Its text says what is wrong and what to do, and never holds a secret."""


class ConfigError(SurelinkError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")
        self.line = line


class Note(NamedTuple):
    """A warning about a line of a .conf file."""

    line: int
    text: str
