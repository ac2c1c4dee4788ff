"""Collecting a file's mistakes, so that one check reports them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from surelink.errors import ConfigError, ConfigErrors


class Mistakes:
    """Reading goes on after a mistake, with a default in place of a value that cannot be read."""

    def __init__(self) -> None:
        self._found: list[ConfigError] = []

    def add(self, mistake: ConfigError) -> None:
        self._found.append(mistake)

    @contextmanager
    def collected(self) -> Iterator[None]:
        """For a step that cannot go on after a mistake."""
        try:
            yield
        except ConfigError as mistake:
            self.add(mistake)

    def raise_all(self) -> None:
        if self._found:
            raise ConfigErrors(self._found)
