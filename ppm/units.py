"""Numbers with units, as operators write them.

Each reader raises ValueError with words that can follow the name of a key or an option.
"""

import argparse
import ipaddress
import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

T = TypeVar("T")

LOWEST_RATE, HIGHEST_RATE = 1_000, 10_000_000_000
METRICS_PORT = 9474
_PREFIXES = {"G": 10**9, "M": 10**6, "k": 10**3, "": 1}
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"


def option(read: Callable[[str], T]) -> Callable[[str], T]:
    """The reader as an argparse type."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def rate(text: str) -> int:
    """In bits per second."""
    match = re.fullmatch(_NUMBER + r" *([kmg]?)(bps|b/s|bits?(?:/s|/sec)?)", text, re.IGNORECASE)
    if not match:
        raise ValueError("needs a number and a unit, such as 10Mbps or 500kbps")
    if match[3][0] == "B" and match[3][:3].lower() != "bit":
        raise ValueError("could mean bytes or bits; give bits, such as 10Mbps")
    scale = {prefix.lower(): size for prefix, size in _PREFIXES.items()}[match[2].lower()]
    bps = int(Decimal(match[1]) * scale)
    if not LOWEST_RATE <= bps <= HIGHEST_RATE:
        raise ValueError("must be from 1kbps to 10Gbps")
    return bps


def format_rate(bps: int) -> str:
    """Exactly, and as both a .conf file and a graph read it."""
    prefix, size = next((p, s) for p, s in _PREFIXES.items() if bps >= s or s == 1)
    return f"{(Decimal(bps) / size).normalize():f}{prefix}bps"


def duration(least: int, most: int) -> Callable[[str], int]:
    """In microseconds."""

    def read(text: str) -> int:
        match = re.fullmatch(_NUMBER + r" *(us|[µμ]s|ms|s)", text.lower())
        if not match:
            raise ValueError("needs a number and a unit, such as 1ms or 500us")
        value = int(Decimal(match[1]) * {"s": 10**6, "ms": 10**3}.get(match[2], 1))
        if not least <= value <= most:
            raise ValueError(f"must be from {format_duration(least)} to {format_duration(most)}")
        return value

    return read


def format_duration(microseconds: int) -> str:
    return f"{microseconds}us" if microseconds % 1000 else f"{microseconds // 1000}ms"


def percentage(least: float, most: float) -> Callable[[str], float]:
    """The limits are in percent, and the value is a fraction."""

    def read(text: str) -> float:
        match = re.fullmatch(_NUMBER + r" *%", text)
        if not match or not least <= float(match[1]) <= most:
            raise ValueError(f"must be a percentage from {least:g}% to {most:g}%, with its % sign")
        return float(Decimal(match[1]) / 100)

    return read


def integer(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,10}", text) or not least <= int(text) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return read


def listener(text: str) -> tuple[str, int]:
    """[ADDRESS:]PORT, on loopback by default; or nothing, for the usual port too."""
    address, _, port = text.rpartition(":")
    try:
        if "%" in address or (":" in address) != address.startswith("["):
            raise ValueError
        host = ipaddress.ip_address(address.strip("[]") or "127.0.0.1")
        return str(host), integer(1024, 65535)(port) if text else METRICS_PORT
    except ValueError:
        raise ValueError(
            "must be a port from 1024 up, perhaps after an address: 9474 or 10.1.0.1:9474"
        ) from None
