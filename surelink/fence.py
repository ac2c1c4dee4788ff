"""What a gateway must shut off, as far as its .conf file can be read.

At boot, a mistake in the file must not leave the networks that it names open.
"""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ppm import units
from surelink import config, ini, values
from surelink.values import Network


class Fence(Protocol):
    """A Config is one."""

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
    name: str
    networks: list[Network] = field(default_factory=list)
    isolate: bool = False
    listen_port: int = 4500
    lan_devices: list[str] = field(default_factory=list)


def salvage(path: Path) -> Salvaged:
    found = Salvaged(config.check_name(path.name.removesuffix(".conf")))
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
