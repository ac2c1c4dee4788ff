"""`Isolate`: an nftables table that lets nothing but cells pass between the LAN and the WAN.

It names the devices that are inside. Every other one is WAN, so a device that appears later is shut
rather than open. The table outlives the gateway.
"""

import json
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import Template

from surelink.config import Config
from surelink.config.protection import MARKS, Protection, firewall_mark
from surelink.errors import SurelinkError
from surelink.host import routing

LISTING = "isolation.nft"  # in the gateway's folder: the table, as the kernel listed it when new
_PREFIX = "surelink_"

# From the WAN, packets are dropped before routing, which could answer a forged LAN source with ICMP
# that quotes them. Errors that could quote what is let in, or what the kernel parses even before
# that, are never sent.
_RULES = """
table inet $table {
    counter from_wan {}
    counter to_wan {}
    counter from_lan {}
    set inside { type ifname; flags interval; auto-merge; elements = { $inside }; }
    chain arrive {
        type filter hook prerouting priority -450; policy accept;
        iifname @inside accept
        fib daddr type != { local, broadcast, multicast, anycast } counter name from_wan drop
        icmpv6 type { $link, nd-router-advert, mld-listener-query } goto source
        meta nfproto ipv4 udp sport 67 udp dport 68 goto source
        ip6 daddr fe80::/10 udp sport 547 udp dport 546 goto source
        meta l4proto udp socket mark & 0xff000000 == $marks goto source
        counter name from_wan drop
    }
    chain source {
        meta mark set $mark
        $forged
    }
    chain pass {
        type filter hook forward priority -10; policy accept;
        iifname @inside oifname @inside accept
        counter name to_wan drop
    }
    chain enter {
        type filter hook input priority -10; policy accept;
        iifname != @inside accept
        iifname "lo" accept
        udp dport $port counter name from_lan drop
        icmp type redirect counter name from_lan drop
        icmpv6 type { nd-redirect, nd-router-advert } counter name from_lan drop
    }
    chain leave {
        type filter hook output priority 400; policy accept;
        oifname "lo" accept
        icmp type destination-unreachable icmp code port-unreachable drop
        icmpv6 type destination-unreachable icmpv6 code port-unreachable drop
        icmp type time-exceeded icmp code 1 drop
        icmpv6 type time-exceeded icmpv6 code 1 drop
        icmp type parameter-problem drop
        icmpv6 type parameter-problem drop
        oifname @inside accept
        meta l4proto udp meta mark & 0xff000000 == $marks accept
        icmpv6 type { $link, nd-router-solicit, mld-listener-report, mld2-listener-report } accept
        meta nfproto ipv4 udp sport 68 udp dport 67 accept
        ip6 saddr fe80::/10 udp sport 546 udp dport 547 accept
        counter name to_wan drop
    }
}
"""
_FORGED = "fib saddr . mark oifname {} counter name from_wan drop"


@dataclass(frozen=True)
class State:
    inside: list[str]
    drops: dict[str, int]
    misplaced: list[str]  # inside, though a default route leaves through them


class Isolation:
    """Puts the table in place, and can bring back what was there before."""

    def __init__(self, config: Protection) -> None:
        self._config = config
        self._table = _table(config.name)
        self._before: str | None = None

    def install(self, lan: list[str]) -> None:
        if not self._config.isolate:
            return
        inside = [f'"{device}"' for device in dict.fromkeys(("lo", self._config.name, *lan))]
        rules = Template(_RULES).substitute(
            table=self._table,
            inside=", ".join(inside),
            forged="; ".join(_FORGED.format(device) for device in inside),
            port=self._config.listen_port,
            mark=firewall_mark(self._config),
            marks=MARKS,
            link="nd-neighbor-solicit, nd-neighbor-advert",
        )
        before = _nft("list", "table", "inet", self._table) if self._table in tables() else ""
        _replace(self._table, rules)
        self._before = before

    def undo(self) -> None:
        if self._before is not None:
            _replace(self._table, self._before)

    def confirm(self, folder: Path) -> None:
        """Records the table for `status`; or removes one that an earlier file asked for."""
        if self._config.isolate:
            (folder / LISTING).write_text(_listing(self._table))
        else:
            (folder / LISTING).unlink(missing_ok=True)
            remove({self._table} & set(tables()))


def tables() -> list[str]:
    """Those of all gateways. Where nft is missing or refuses, none can have been made."""
    try:
        listed = json.loads(_nft("-j", "list", "tables", "inet"))["nftables"]
    except SurelinkError:
        return []
    names = (entry["table"]["name"] for entry in listed if "table" in entry)
    return [name for name in names if name.startswith(_PREFIX)]


def remove(names: Iterable[str]) -> None:
    for table in names:
        _replace(table, "")


def state(name: str, folder: Path) -> State | None:
    """As the kernel has it; nothing if the table is gone, or has been changed."""
    listing, table = folder / LISTING, _table(name)
    if not (listing.exists() and table in tables() and listing.read_text() == _listing(table)):
        return None
    entries = json.loads(_nft("-j", "list", "table", "inet", table))["nftables"]
    sets, counters = ([e[kind] for e in entries if kind in e] for kind in ("set", "counter"))
    inside = [str(device) for found in sets for device in found.get("elem", [])]
    return State(
        sorted(inside),
        {counter["name"]: counter["packets"] for counter in counters},
        [d for d in sorted(routing.default_devices()) if any(_matches(d, p) for p in inside)],
    )


def _listing(table: str) -> str:
    return _nft("--stateless", "list", "table", "inet", table)


def _table(name: str) -> str:
    return _PREFIX + name.replace("+", "/")


def lan_of(config: Config) -> list[str]:
    if not config.isolate:
        return []
    wan = routing.wan_devices(config)
    if config.lan_devices:
        for device in sorted(wan):
            if any(_matches(device, pattern) for pattern in config.lan_devices):
                raise SurelinkError(
                    f"{device} is in LanDevices, but a path or a default route leaves through it; "
                    "Isolate needs the LAN and the WAN on different devices"
                )
        return list(config.lan_devices)
    if any(path.has_names and not path.device for peer in config.peers for path in peer.paths):
        raise SurelinkError(
            "Isolate cannot tell which device leads to a name in Endpoint; name the LAN's devices "
            "with LanDevices in [Interface]"
        )
    if not wan:
        raise SurelinkError(
            "Isolate finds no default route and no route to a peer, so it cannot tell the WAN from "
            "the LAN; name the LAN's devices with LanDevices in [Interface]"
        )
    return sorted(routing.addressed_devices() - wan - {"lo", config.name})


def _matches(device: str, pattern: str) -> bool:
    return device.startswith(pattern[:-1]) if pattern.endswith("*") else device == pattern


def _replace(table: str, rules: str) -> None:
    """In one transaction, so there is no moment without rules."""
    _nft("-f", "-", script=f"add table inet {table}\ndelete table inet {table}\n{rules}")


def _nft(*arguments: str, script: str = "") -> str:
    program = shutil.which("nft") or shutil.which("nft", path="/usr/sbin:/sbin")
    if not program:
        raise SurelinkError("Isolate needs the nft command; install nftables")
    result = subprocess.run([program, *arguments], input=script, capture_output=True, text=True)
    if result.returncode != 0:
        reason = result.stderr.strip().partition("\n")[0].rpartition("Error: ")[2]
        fix = "; run this as root" if "not permitted" in reason else ""
        raise SurelinkError(f"cannot set up Isolate: {reason}{fix}")
    return result.stdout
