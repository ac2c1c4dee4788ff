"""What the command line says about every case."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    drivers: list[str]
    runs: int
    seconds: int
    tunnels: list[str]  # words of their names; none for all
    loads: list[str]
    rate: int | None  # bit/s; none to search for the best
