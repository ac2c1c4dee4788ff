"""Errors that the operator can put right."""

from pathlib import Path


class SurelinkError(Exception):
    """Its text says what is wrong and what to do, and never holds a secret."""


class ConfigError(SurelinkError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")
        self.line = line
