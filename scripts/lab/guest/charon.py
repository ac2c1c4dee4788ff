"""strongSwan 6 in the guest."""

from __future__ import annotations

from lab.guest.machine import Guest
from lab.node import wait_for

_LOG = "/run/charon.log"
_SETTINGS = f"""
charon {{
    load = random nonce openssl kernel-netlink socket-default vici
    install_routes = no
    filelog {{
        lab {{
            path = {_LOG}
            time_format = %T
            time_add_ms = yes
            flush_line = yes
        }}
    }}
}}
swanctl {{
    load = random openssl
}}
"""


class GuestCharon:
    """Is used like the host's, in lab.strongswan."""

    def __init__(self, guest: Guest, swanctl_conf: str) -> None:
        self._guest, self._swanctl_conf = guest, swanctl_conf

    def start(self) -> None:
        guest = self._guest
        guest.run("tee", "/etc/strongswan.conf", script=_SETTINGS)
        guest.run("tee", "/etc/swanctl/swanctl.conf", script=self._swanctl_conf)
        guest.call("spawn", command=["/usr/lib/ipsec/charon"])
        wait_for(lambda: "charon.vici" in guest.run("ls", "/run"), f"charon on {guest.name}")
        self.swanctl("--load-all")

    def swanctl(self, *arguments: object) -> str:
        return self._guest.run("swanctl", *arguments)

    @property
    def log(self) -> str:
        return self._guest.run("cat", _LOG)
