"""The host's routes that outlive a gateway, so that its networks are never reached in the clear.

SurelinkTun adds the routes into the tunnel, with metric 1, and they go away with it. Behind each
stands an unreachable route, whose metric says which gateway it is for. For a default route, both
are in a table of their own, which everything uses but the gateway's marked cells.
"""

import ipaddress
import json
import os
import re
import subprocess
import zlib
from collections.abc import Iterable
from typing import Any

from surelink.config import Config
from surelink.config.protection import MARKS, Protection, firewall_mark, routing_table
from surelink.config.values import Endpoint, Network
from surelink.errors import SurelinkError

PROTOCOL = "83"  # marks our routes and rules, so that they can be listed and removed together
RULE_PRIORITY = 32000
REMOVAL = "surelink unblock"


def unrouted(device: str, prefixes: list[str]) -> list[str]:
    """Those of the prefixes that have no route into the device."""
    networks = [ipaddress.ip_network(prefix) for prefix in prefixes]
    routed = {
        _destination(route, version)
        for version in {network.version for network in networks}
        for route in _show(version, "route", "show", "table", "all")
        if route.get("dev") == device
    }
    return [str(network) for network in networks if network not in routed]


def wan_devices(config: Config) -> set[str]:
    """Those that a path names or is routed through, and those with a default route."""
    paths = [path for peer in config.peers for path in peer.paths if not path.via]
    found = {path.device for path in paths if path.device}
    local = {str(path.local_address) for path in paths if path.local_address}
    for link in _links():
        if local & {address.get("local") for address in link["addr_info"]}:
            found.add(link["ifname"])
    targets = (target for path in paths for target in path.targets)
    for address in {target.address for target in targets if isinstance(target, Endpoint)}:
        get = ["-json", "route", "get", str(address), "mark", str(routing_table(config.name))]
        found |= _devices(json.loads(_ip(get, check=False) or "[]"))
    return found | default_devices()


def default_devices() -> set[str]:
    """Those with a default route, other than the tunnels of full-tunnel gateways."""
    return _devices(
        route
        for version in _versions()
        for route in _show(version, "route", "show", "table", "all")
        if route["dst"] == "default" and int(route.get("table", 0)) >> 24 != MARKS >> 24
    )


def _devices(routes: Iterable[dict[str, Any]]) -> set[str]:
    hops = (hop for route in routes for hop in route.get("nexthops", [route]))
    return {hop["dev"] for hop in hops if "dev" in hop} - {"lo"}


def addressed_devices() -> set[str]:
    """Those with more than a link-local address, and a name that needs no quoting."""
    return {
        link["ifname"]
        for link in _links()
        if any(address.get("scope") == "global" for address in link["addr_info"])
        and re.fullmatch(r"[\w.+@-]+", link["ifname"], re.ASCII)
    }


def remove_all() -> None:
    """The routes and rules of every gateway."""
    for version in _versions():
        if any(
            r.get("protocol") == PROTOCOL for r in _show(version, "route", "show", "table", "all")
        ):
            _batch(version, [f"route flush table all proto {PROTOCOL}"])
        _batch(version, [f"rule flush protocol {PROTOCOL}"])


def _links() -> list[dict[str, Any]]:
    return list(json.loads(_ip(["-json", "address", "show"])))


def _versions() -> tuple[int, ...]:
    return (4, 6) if os.path.exists("/proc/net/if_inet6") else (4,)


class Guards:
    """Puts those routes in place, and can take back what this run has added."""

    def __init__(self, config: Protection) -> None:
        self._config = config
        self._mark = firewall_mark(config)
        self._metric = 2 + zlib.crc32(config.name.encode()) % 97  # below DHCP's usual 100
        self._added: dict[int, list[tuple[str, str]]] = {}  # by IP version: ("route", "...")

    def install(self) -> None:
        for version in sorted({network.version for network in self._config.networks}):
            self._added[version] = self._missing(version)
            _batch(version, [f"{kind} add {what}" for kind, what in self._added[version]])

    def install_what_can_be(self) -> None:
        """For a boot: a failure is raised only after all else is in place."""
        failures = []
        for version in sorted({network.version for network in self._config.networks}):
            try:
                missing = self._missing(version, minding_rivals=False)
                script = "".join(f"{kind} add {what}\n" for kind, what in missing)
                _ip([f"-{version}", "-force", "-batch", "-"], script)
            except SurelinkError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def open_default_routes(self) -> None:
        """Call this once the device exists."""
        for network in self._config.networks:
            if network.prefixlen == 0:
                route = f"route replace default dev {self._config.name} table {self._mark} metric 1"
                _batch(network.version, [route])

    def remove_outdated(self) -> None:
        """Removes what an earlier version of the file left, where it would be in this one's way.

        A prefix that the file no longer covers stays unreachable.
        """
        table = str(routing_table(self._config.name))
        for version in _versions():
            wanted = {network for network in self._config.networks if network.version == version}
            commands = []
            for route in filter(self._is_own, _show(version, "route", "show", "table", "all")):
                network = _destination(route, version)
                if network in wanted:
                    continue
                if route.get("table") == table:
                    commands += [
                        f"rule del priority {RULE_PRIORITY + i} protocol {PROTOCOL}" for i in (1, 0)
                    ]
                    commands.append(f"route flush table {table}")
                elif any(
                    network.supernet(new_prefix=n) in wanted for n in range(network.prefixlen)
                ):
                    commands.append(f"route del unreachable {network} metric {self._metric}")
            _batch(version, commands, check=False)

    def _is_own(self, route: dict[str, Any]) -> bool:
        return route.get("protocol") == PROTOCOL and route.get("metric") == self._metric

    def undo(self) -> None:
        for version, added in self._added.items():
            _batch(version, [f"{kind} del {what}" for kind, what in reversed(added)], check=False)

    def _missing(self, version: int, minding_rivals: bool = True) -> list[tuple[str, str]]:
        present, rivals = set(), []
        networks = [network for network in self._config.networks if network.version == version]
        wanted = set(networks)
        for route in _show(version, "route", "show", "table", "all"):
            network, table = _destination(route, version), route.get("table", "254")
            ours = route.get("protocol") == PROTOCOL or route.get("dev") == self._config.name
            if self._is_own(route):
                present.add((network, table))
            elif not ours and network in wanted and network.prefixlen > 0 and table == "254":
                rivals.append((network, route))
        for rival in rivals if minding_rivals else ():
            _check_no_rival(*rival)

        missing = []
        for network in networks:
            table = str(self._mark) if network.prefixlen == 0 else "254"
            if (network, table) not in present:
                what = f"unreachable {network} table {table} metric {self._metric} proto {PROTOCOL}"
                missing.append(("route", what))
        if any(network.prefixlen == 0 for network in networks):
            missing += self._missing_rules(version)
        return missing

    def _missing_rules(self, version: int) -> list[tuple[str, str]]:
        present = {(rule["priority"], rule.get("table")) for rule in _show(version, "rule", "show")}
        if any(p == RULE_PRIORITY + 1 and table != str(self._mark) for p, table in present):
            raise SurelinkError(
                f"another full tunnel has its rules in place; stop it, and run: {REMOVAL}"
            )
        rules = {
            (RULE_PRIORITY, "254"): "suppress_prefixlength 0",
            (RULE_PRIORITY + 1, str(self._mark)): f"not fwmark {self._mark}",
        }
        return [
            ("rule", f"{rule} table {table} priority {priority} protocol {PROTOCOL}")
            for (priority, table), rule in rules.items()
            if (priority, table) not in present
        ]


def _check_no_rival(network: Network, route: dict[str, Any]) -> None:
    connected = route.get("protocol") == "2"
    if connected or route.get("metric", 0) < 100:
        way = f"through {route['dev']}" if "dev" in route and "type" not in route else "of its own"
        raise SurelinkError(
            f"{network} is in AllowedIPs, but this host already has a route to it {way}; "
            "remove that route, or take the prefix out"
        )


def _destination(route: dict[str, Any], version: int) -> Network:
    everything = "0.0.0.0/0" if version == 4 else "::/0"
    return ipaddress.ip_network(
        everything if route["dst"] == "default" else route["dst"], strict=False
    )


def _show(version: int, *words: str) -> list[dict[str, Any]]:
    return list(json.loads(_ip([f"-{version}", "-json", "-Numeric", *words]) or "[]"))


def _batch(version: int, commands: list[str], check: bool = True) -> None:
    if commands:
        force = [] if check else ["-force"]
        _ip([f"-{version}", *force, "-batch", "-"], "\n".join(commands) + "\n", check)


def _ip(arguments: list[str], script: str = "", check: bool = True) -> str:
    try:
        result = subprocess.run(["ip", *arguments], input=script, capture_output=True, text=True)
    except FileNotFoundError:
        raise SurelinkError("the ip command is missing; install iproute2") from None
    if check and result.returncode != 0:
        reason = result.stderr.strip().partition("\n")[0]
        fix = "; run this as root" if "not permitted" in reason else ""
        raise SurelinkError(f"cannot set up the routes: {reason}{fix}")
    return result.stdout
