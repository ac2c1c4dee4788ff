"""What a gateway protects, as far as its .conf file can be read, and its firewall mark.

At boot, a mistake in the file must not leave the networks that it names open.
"""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from ppm import units
from surelink.config import ini, values
from surelink.config.settings import check_name
from surelink.config.values import Network

# The usual mark of cells, and the usual table. The low 24 bits are clear, since firewalls, overlay
# networks and other VPNs claim those.
MARKS = 0x53000000


class Protection(Protocol):
    """The settings that the host's routes and firewall need. A Config has them all."""

    @property
    def name(self) -> str: ...
    @property
    def networks(self) -> list[Network]: ...
    @property
    def isolate(self) -> bool: ...
    @property
    def listen_port(self) -> int: ...


@dataclass
class Salvaged:
    """What could be read from a file that may have mistakes."""

    name: str
    networks: list[Network] = field(default_factory=list)
    isolate: bool = False
    listen_port: int = 4500
    lan_devices: list[str] = field(default_factory=list)
    table: int | Literal["auto", "off"] = "auto"
    fw_mark: int | None = None
    bypass: Sequence[Network] = ()
    protect: Sequence[Network] = ()


def firewall_mark(config: Protection) -> int:
    return getattr(config, "fw_mark", None) or MARKS


def salvage(path: Path) -> Salvaged:
    """Where a value is in doubt, it takes the one that shuts more."""
    found = Salvaged(check_name(path.name.removesuffix(".conf")))
    prefixes: dict[str, dict[Network, None]] = {"allowedips": {}, "protect": {}, "bypass": {}}
    devices: list[str] = []
    for entry in (entry for section in ini.read(path, forgiving=True) for entry in section.entries):
        key = entry.key.lower()
        for word in entry.value.replace(",", " ").split():
            with suppress(ValueError):
                if key in prefixes and "%" not in word:
                    prefixes[key][ipaddress.ip_network(word, strict=False)] = None
                elif key == "landevices":
                    devices += values.device_patterns(word)
        with suppress(ValueError):
            if key == "listenport":
                found.listen_port = units.integer(0, 65535)(entry.value)
            elif key == "table":
                found.table = values.routing_table(entry.value)
            elif key == "fwmark":
                found.fw_mark = values.firewall_mark(entry.value)
    found.networks, found.protect, found.bypass = map(list, prefixes.values())
    found.lan_devices = devices
    found.isolate = any(map(_may_isolate, ini.lines(path)))
    return found


def _may_isolate(line: str) -> bool:
    """Even a line such as `Isolate yes`, which is no entry."""
    match = re.fullmatch(r"\s*isolate\b\s*=?([^#;]*).*", line, re.I | re.S)
    try:
        return match is not None and values.boolean(match[1].strip().strip('"'))
    except ValueError:
        return True
