"""Setting up and rekeying the tunnel with swanctl, in the same way at either end."""

import re
from dataclasses import dataclass

from interop.sites import PORT
from lab.node import wait_for

CHILD = "lans"


def swanctl_conf(local, remote, local_lan, remote_lan, mode, secret):
    return f"""
connections {{
    sites {{
        version = 2
        remote_addrs = {remote}
        local_port = {PORT}
        remote_port = {PORT}
        encap = yes
        mobike = no
        proposals = aes256gcm16-prfsha256-x25519
        local {{
            auth = psk
            id = {local}
        }}
        remote {{
            auth = psk
            id = {remote}
        }}
        children {{
            {CHILD} {{
                mode = {mode}
                local_ts = {", ".join(local_lan)}
                remote_ts = {", ".join(remote_lan)}
                esp_proposals = aes256gcm16-x25519
            }}
        }}
    }}
}}
secrets {{
    ike-sites {{
        secret = 0x{secret.hex()}
    }}
}}
"""


@dataclass(frozen=True)
class Child:
    number: str
    mode: str
    spi_in: int
    spi_out: int


def child_in_use(charon):
    """None while there is no CHILD_SA, or a rekey is under way. Old ones linger as DELETED."""
    listed = re.findall(
        rf"^ +{CHILD}: #(\d+), reqid \d+, (\w+), ([\w-]+),.*?^ +in +(\w+).*?^ +out (\w+)",
        charon.swanctl("--list-sas"),
        re.M | re.S,
    )
    match [row for row in listed if row[1] != "DELETED"]:
        case [(number, "INSTALLED", mode, spi_in, spi_out)]:
            return Child(number, mode, int(spi_in, 16), int(spi_out, 16))
    return None


def agreed_child(near, far, replacing=None):
    """Waits until both ends use the same CHILD_SA and no other. Returns it as `near` sees it."""

    def agreed():
        own, other = child_in_use(near), child_in_use(far)
        if own and other and own != replacing:
            return own if (own.spi_in, own.spi_out) == (other.spi_out, other.spi_in) else None
        return None

    return wait_for(agreed, "both ends to have a new CHILD_SA")


def initiate(near, far):
    near.swanctl("--initiate", "--child", CHILD, "--timeout", "30")
    agreed_child(near, far)


def rekey(near, far):
    old = agreed_child(near, far)
    near.swanctl("--rekey", "--child-id", old.number)
    agreed_child(near, far, replacing=old)
