"""The kernel's nftables. The `nft` command loads and lists tables; what is asked often goes by
netlink, which costs no process."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from surelink.errors import SurelinkError
from surelink.host import netlink
from surelink.host.firewall import NAME_START, Table

NEWS_GROUP = 7
_GET_TABLE, _GET_CHAIN, _GET_GENERATION, _GET_OBJECT = (10 << 8 | n for n in (1, 4, 16, 19))
_FAMILIES = {1: "inet", 2: "ip", 3: "arp", 10: "ip6"}
_FORWARD, _DROP = (2).to_bytes(4, "big"), bytes(4)
_PATIENCE = 120.0


class Chain(NamedTuple):
    table: Table
    name: str


def program() -> str | None:
    return shutil.which("nft") or shutil.which("nft", path="/usr/sbin:/sbin")


def run(*arguments: str, script: str = "") -> str:
    if not (found := program()):
        raise SurelinkError("the nft command is missing; install nftables")
    try:
        result = subprocess.run(
            [found, *arguments],
            input=script,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SurelinkError(f"nft does not run: {error}") from None
    if result.returncode != 0:
        reason = result.stderr.strip().partition("\n")[0].rpartition("Error: ")[2][:200]
        fix = "; this needs CAP_NET_ADMIN" if "not permitted" in reason else ""
        raise SurelinkError(f"nft refuses: {reason}{fix}")
    return result.stdout


def replace(table: Table, script: str) -> None:
    """In one transaction, so there is no moment without rules. Without a script, it goes."""
    run("-f", "-", script=f"add table {table}\ndelete table {table}\n{script}")


def script_for(table: Table, body: str, counts: Mapping[str, int]) -> str:
    counters = "".join(f"counter {n} {{ packets {c} bytes 0; }}\n" for n, c in counts.items())
    return f"table {table} {{\n{counters}{body}}}\n"


def listing(table: Table) -> str:
    """Without the counts. Empty if there is no such table."""
    try:
        return run("--stateless", "list", "table", *table)
    except SurelinkError:
        return ""


def chain_listing(chain: Chain) -> str:
    try:
        return run("--terse", "list", "chain", *chain.table, chain.name)
    except SurelinkError:
        return ""


def names_in(table: Table, name: str) -> list[str]:
    """The elements of a set of devices."""
    try:
        entries = json.loads(run("-j", "list", "set", *table, name))["nftables"]
    except (SurelinkError, ValueError):
        return []
    return [str(e) for entry in entries if "set" in entry for e in entry["set"].get("elem", [])]


def _text(value: bytes) -> str:
    return value.rstrip(b"\0").decode(errors="replace")


class Ruleset:
    """Where the kernel has no nftables, or will not tell us, it looks empty."""

    def __init__(self) -> None:
        self._channel: netlink.Channel | None = None
        with suppress(OSError):
            self._channel = netlink.Channel(netlink.NETFILTER)

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def _ask(self, kind: int, flags: int = netlink.DUMP) -> Iterator[tuple[str, dict[int, bytes]]]:
        with suppress(OSError):
            for datagram in self._channel.ask(kind, bytes(4), flags) if self._channel else ():
                for message in netlink.messages(datagram):
                    yield _FAMILIES.get(message[16], ""), netlink.attributes(message, 20)

    def generation(self) -> int:
        """It grows by one with each transaction."""
        return sum(int.from_bytes(found[1], "big") for _, found in self._ask(_GET_GENERATION, 0))

    def tables(self) -> list[Table]:
        """Those of all gateways."""
        tables = (Table(family, _text(found[1])) for family, found in self._ask(_GET_TABLE))
        starts = (f"{NAME_START}_", f"{NAME_START}.")
        return [t for t in tables if t.family in ("inet", "arp") and t.name.startswith(starts)]

    def counts(self, table: Table) -> dict[str, int]:
        """The packets in each of its counters."""
        return {
            _text(found[2]): int.from_bytes(netlink.attributes(found[4]).get(2, b""), "big")
            for family, found in self._ask(_GET_OBJECT)
            if (family, _text(found[1])) == table
        }

    def closed_forward_chains(self) -> list[Chain]:
        """Those that drop whatever no rule accepts."""
        return [
            Chain(Table(family, _text(found[1])), _text(found[3]))
            for family, found in self._ask(_GET_CHAIN)
            if family in ("inet", "ip", "ip6") and found.get(5) == _DROP
            if netlink.attributes(found.get(4, b"")).get(1) == _FORWARD
        ]
