"""What a gateway protects, as far as its .conf file can be read, and its firewall mark.

At boot, a mistake in the file must not leave the networks that it names open.
"""

import ipaddress
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ppm import units
from surelink.config import ini, values
from surelink.config.settings import check_name
from surelink.config.values import Network

MARKS = 0x53000000  # the top byte of every gateway's firewall mark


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


def firewall_mark(config: Protection) -> int | None:
    """Also the number of the routing table. Only a full or an isolated tunnel has one."""
    if not config.isolate and all(network.prefixlen > 0 for network in config.networks):
        return None
    return routing_table(config.name)


def routing_table(name: str) -> int:
    return MARKS | zlib.crc32(name.encode()) & 0xFFFFFF


def salvage(path: Path) -> Salvaged:
    found = Salvaged(check_name(path.name.removesuffix(".conf")))
    networks: dict[Network, None] = {}
    for entry in (entry for section in ini.read(path, forgiving=True) for entry in section.entries):
        key = entry.key.lower()
        for word in entry.value.replace(",", " ").split():
            with suppress(ValueError):
                if key == "allowedips" and "%" not in word:
                    networks[ipaddress.ip_network(word, strict=False)] = None
                elif key == "isolate":
                    found.isolate |= values.boolean(word)
                elif key == "listenport":
                    found.listen_port = units.integer(1, 65535)(word)
                elif key == "landevices":
                    found.lan_devices += values.device_patterns(word)
    found.networks = list(networks)
    return found
