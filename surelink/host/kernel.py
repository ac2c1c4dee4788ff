"""The kernel's devices, addresses, rules and routes, and requests that change them.

pyroute2 reads and writes the messages, except those of routes: it takes over 0.1 ms for each, which
would be half a minute for the longest list of prefixes.
"""

import ipaddress
import socket
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pyroute2.netlink.rtnl.fibmsg import fibmsg
from pyroute2.netlink.rtnl.ifaddrmsg import ifaddrmsg
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg

from surelink.config.values import Interface
from surelink.host import netlink
from surelink.host.prefixes import BITS, Prefix

T = TypeVar("T")

MAIN, LOCAL = 254, 255  # tables
UNICAST, UNREACHABLE, THROW = 1, 7, 9  # kinds of route
REFUSALS = (6, UNREACHABLE, 8)  # with blackhole and prohibit
LOOK_UP, GO_TO, NO_OP = 1, 2, 3  # actions of rules
LEASED = (9, 16)  # the protocols of routes from router advertisements and DHCP
_NOWHERE = 255  # the scope that matches any
# Links; addresses, routes and rules of IPv4; the same of IPv6; the settings of each.
NEWS_GROUPS = (1, 5, 7, 8, 9, 11, 19, 24, 25)

_LINK, _ADDRESS, _ROUTE, _RULE = 16, 20, 24, 32  # each is "new", and is followed by:
_DELETE, _GET = 1, 2
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
_VERSIONS = {int(family): version for version, family in _FAMILIES.items()}
_UP, _NO_DAD, _PERMANENT, _CACHED = 0x1, 0x2, 0x80, 0x200
_RTMSG = struct.Struct("8BI")
_DST, _OIF, _PRIORITY, _MULTIPATH, _TABLE = 1, 4, 6, 9, 15
_WORD = struct.Struct("I")


class Link(NamedTuple):
    number: int
    name: str
    up: bool
    mtu: int
    group: int


class Address(NamedTuple):
    device: int
    interface: Interface
    is_global: bool
    is_static: bool


class Route(NamedTuple):
    prefix: Prefix
    table: int
    kind: int
    metric: int
    protocol: int
    devices: tuple[int, ...] = ()  # of a unicast route
    scope: int = 0


@dataclass(frozen=True)
class Rule:
    version: int
    priority: int
    action: int
    protocol: int
    table: int = 0
    target: int | None = None  # the priority to go to
    mark: int | None = None
    for_dhcp: bool = False  # it is only for this host's own DHCP client
    message: bytes = field(default=b"", compare=False, repr=False)  # if it is the kernel's


@dataclass(frozen=True)
class View:
    """All of it at one time."""

    links: dict[int, Link]
    addresses: list[Address]
    rules: list[Rule]
    routes: list[Route]

    def link(self, name: str) -> Link | None:
        return next((link for link in self.links.values() if link.name == name), None)

    def devices_of(self, route: Route) -> list[str]:
        return [self.links[number].name for number in route.devices if number in self.links]


class Kernel(netlink.Channel):
    def __init__(self) -> None:
        super().__init__(netlink.ROUTE)
        self._parsed: dict[int, dict[bytes, list[Any]]] = {}

    def view(self) -> View:
        return View(
            {link.number: link for link in self._dump(_LINK, _links)},
            self._dump(_ADDRESS, _addresses),
            self._dump(_RULE, _rules),
            self._dump(_ROUTE, _routes),
        )

    def _dump(self, kind: int, parse: Callable[[bytes], Iterator[T]]) -> list[T]:
        """Datagrams that are the same as last time are not parsed again."""
        known, datagrams = self._parsed.get(kind, {}), self.ask(kind + _GET, bytes(4))
        self._parsed[kind] = {
            datagram: known.get(datagram)
            or [item for message in netlink.messages(datagram) for item in parse(message)]
            for datagram in datagrams
        }
        return [item for items in self._parsed[kind].values() for item in items]


def _decoded(kind: Any, message: bytes) -> Any:
    decoded = kind(message)
    decoded.decode()
    return decoded


def _encoded(kind: Any, fields: dict[str, int], **attributes: object) -> bytes:
    made = kind()
    made.update(fields)
    made["attrs"] = [(name, value) for name, value in attributes.items() if value is not None]
    made.encode()
    return bytes(made.data[netlink.HEADER.size :])


def _links(message: bytes) -> Iterator[Link]:
    link = _decoded(ifinfmsg, message)
    name, mtu, group = map(link.get_attr, ("IFLA_IFNAME", "IFLA_MTU", "IFLA_GROUP"))
    name = name if isinstance(name, str) else name.decode(errors="surrogateescape")
    yield Link(link["index"], name, bool(link["flags"] & _UP), mtu, group)


def _addresses(message: bytes) -> Iterator[Address]:
    if message[netlink.HEADER.size] in _VERSIONS:
        found = _decoded(ifaddrmsg, message)
        own = found.get_attr("IFA_LOCAL") or found.get_attr("IFA_ADDRESS")
        interface = ipaddress.ip_interface(f"{own}/{found['prefixlen']}")
        yield Address(found["index"], interface, not found["scope"], found["flags"] >= _PERMANENT)


def _rules(message: bytes) -> Iterator[Rule]:
    if version := _VERSIONS.get(message[netlink.HEADER.size]):
        rule = _decoded(fibmsg, message)
        yield Rule(
            version,
            rule.get_attr("FRA_PRIORITY") or 0,
            rule["action"],
            rule.get_attr("FRA_PROTOCOL") or 0,
            rule.get_attr("FRA_TABLE") or 0,
            rule.get_attr("FRA_GOTO"),
            rule.get_attr("FRA_FWMARK"),
            rule.get_attr("FRA_DPORT_RANGE") is not None,
            message[netlink.HEADER.size :],
        )


def _routes(message: bytes) -> Iterator[Route]:
    family, length, _, _, table, protocol, scope, kind, flags = _RTMSG.unpack_from(message, 16)
    if family not in _VERSIONS or flags & _CACHED:
        return
    found = netlink.attributes(message, 16 + _RTMSG.size)
    devices: tuple[int, ...] = ()
    if kind == UNICAST:
        devices = _WORD.unpack(found[_OIF]) if _OIF in found else _hops(found.get(_MULTIPATH, b""))
    yield Route(
        Prefix(_VERSIONS[family], int.from_bytes(found.get(_DST, b""), "big"), length),
        _WORD.unpack(found[_TABLE])[0] if _TABLE in found else table,
        kind,
        _WORD.unpack(found[_PRIORITY])[0] if _PRIORITY in found else 0,
        protocol,
        devices,
        scope,
    )


def _hops(data: bytes) -> tuple[int, ...]:
    devices, start = [], 0
    while start < len(data):
        length, device = struct.unpack_from("H2xi", data, start)
        devices.append(device)
        start += max(length + 3 & ~3, 8)
    return tuple(devices)


def _request(kind: int, add: bool, body: bytes) -> bytes:
    flags = netlink.CREATE | netlink.REPLACE if add else 0
    return netlink.message(kind if add else kind + _DELETE, flags, body)


def is_removal(request: bytes) -> bool:
    return bool(netlink.HEADER.unpack_from(request)[1] % 4 == _DELETE)


def route_request(route: Route, add: bool) -> bytes:
    version, first, length = route.prefix
    scope = route.scope if add else _NOWHERE
    body = _RTMSG.pack(_FAMILIES[version], length, 0, 0, 0, route.protocol, scope, route.kind, 0)
    body += netlink.attribute(_DST, first.to_bytes(BITS[version] // 8, "big"))
    body += struct.pack("HHIHHI", 8, _TABLE, route.table, 8, _PRIORITY, route.metric)
    if len(route.devices) == 1:
        body += struct.pack("HHI", 8, _OIF, *route.devices)
    return _request(_ROUTE, add, body)


def rule_request(rule: Rule, add: bool) -> bytes:
    dhcp = {
        "FRA_IIFNAME": "lo",
        "FRA_IP_PROTO": socket.IPPROTO_UDP,
        "FRA_SPORT_RANGE": "68:68",
        "FRA_DPORT_RANGE": "67:67",
    }
    body = rule.message or _encoded(
        fibmsg,
        {"family": _FAMILIES[rule.version], "action": rule.action},
        FRA_PRIORITY=rule.priority,
        FRA_PROTOCOL=rule.protocol,
        FRA_TABLE=rule.table,
        FRA_GOTO=rule.target,
        FRA_FWMARK=rule.mark,
        **(dhcp if rule.for_dhcp else {}),
    )
    return _request(_RULE, add, body)


def address_request(device: int, address: Interface, add: bool) -> bytes:
    fields = {"family": _FAMILIES[address.version], "prefixlen": address.network.prefixlen}
    body = _encoded(
        ifaddrmsg, fields | {"index": device, "flags": _NO_DAD}, IFA_LOCAL=f"{address.ip}"
    )
    return _request(_ADDRESS, add, body)


def link_request(link: Link) -> bytes:
    fields = {"index": link.number, "flags": _UP * link.up, "change": _UP}
    body = _encoded(ifinfmsg, fields, IFLA_MTU=link.mtu, IFLA_GROUP=link.group)
    return netlink.message(_LINK, 0, body)
