"""The first guard: routes in a table of our own, and the rules that lead to it.

Each protected prefix has an unreachable route there, which outlives the gateway, and in front of
that a route into the tunnel. The site's LANs and `Bypass` are thrown back to the main table. All
gateways share the table unless they name another, so the longest prefix wins among them. A route's
metric holds its purpose and its owner.

Three priorities of rules follow one another. At the first, cells and the DHCP client jump to the
third. At the second, all else looks our tables up.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from surelink.config.protection import MARKS
from surelink.host import devices
from surelink.host.kernel import (
    GO_TO,
    LOCAL,
    LOOK_UP,
    MAIN,
    NO_OP,
    REFUSALS,
    THROW,
    UNICAST,
    UNREACHABLE,
    Route,
    Rule,
    View,
)
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.wanted import LINK_SCOPE, PROTOCOL, Wanted

BY_KERNEL = 2  # the protocol of an address's own route
USUAL_PRIORITY = 100
RELEASE_PRIORITY = 32000  # release 0.1.0 had its rules here and at the next


class Purpose(IntEnum):
    """The top byte of the metric. Of two routes to one prefix, the first here wins."""

    RELEASE = 0  # left by release 0.1.0
    BYPASS = 1
    LAN = 2
    TUNNEL = 3
    HOLE = 4  # within a prefix that is thrown back, where the main table must not be followed
    GUARD = 5
    HOME = 6  # in the main table, behind the route to one of the site's own prefixes


def purpose(route: Route) -> int:
    return route.metric >> 24


def is_for_lan(route: Route) -> bool:
    """A LAN's own route goes before its throw, so it has the metric of a `Bypass`."""
    return purpose(route) == (Purpose.BYPASS if route.kind == UNICAST else Purpose.LAN)


def is_own(route: Route, wanted: Wanted) -> bool:
    if route.protocol != PROTOCOL:
        return False
    if purpose(route) != Purpose.RELEASE:
        return route.metric & 0xFFFFFF == wanted.owner
    same_metric = route.metric == 2 + zlib.crc32(wanted.name.encode()) % 97
    return same_metric and route.table in (MAIN, MARKS | wanted.owner)


def own_routes(wanted: Wanted, view: View) -> set[Route]:
    return {route for route in view.routes if is_own(route, wanted)}


def guarded_by(own: Iterable[Route]) -> set[Prefix]:
    return {route.prefix for route in own if purpose(route) in (Purpose.GUARD, Purpose.RELEASE)}


@dataclass(frozen=True)
class Plan:
    routes: set[Route]
    guarded: PrefixMap[bool]  # true for what must stay off the uplinks
    retired: list[Prefix]  # guarded only because an earlier file had them
    overridden: list[Route]  # the host's own, which would win without the guards


def plan(
    wanted: Wanted,
    view: View,
    earlier: set[Prefix],
    lan: list[str],
    tunnel: dict[int, int],
    keeps_all: bool = False,
) -> Plan:
    """`tunnel` has the device's number for each IP version that it can carry now.

    An `earlier` prefix that the file no longer covers stays guarded; a default route only if
    `keeps_all`.
    """
    current = PrefixMap(dict.fromkeys(wanted.protected | wanted.bypass, True))
    retired = sorted(
        prefix
        for prefix in earlier - wanted.protected
        if not current.get(prefix) and (keeps_all or not prefix.is_default)
    )
    protected = dict.fromkeys((*wanted.protected, *retired), True)
    guarded = PrefixMap(protected | dict.fromkeys((*wanted.bypass, *LINK_SCOPE), False))
    within = PrefixMap(protected)
    chosen = {
        Purpose.GUARD: set(protected),
        Purpose.TUNNEL: set(wanted.tunnelled),
        Purpose.BYPASS: {p for p in (*wanted.bypass, *LINK_SCOPE) if within.get(p)},
        Purpose.LAN: set(),
        Purpose.HOLE: set(),
    }
    overridden = _follow_main(wanted, view, lan, guarded, chosen)
    if any(rule.table == LOCAL and rule.priority for rule in view.rules):  # it may come after ours
        local = (route.prefix for route in view.routes if route.table == LOCAL)
        chosen[Purpose.LAN].update(p for p in local if not p.is_default and guarded.get(p))
    made = {route for why in chosen for route in _routes(wanted, why, chosen[why], tunnel)}
    made.update(_beside_throws(wanted, view, chosen[Purpose.LAN]))
    return Plan(made, guarded, retired, sorted(overridden))


def _beside_throws(wanted: Wanted, view: View, lans: set[Prefix]) -> Iterator[Route]:
    """In newer kernels, nftables' reverse-path test for IPv6 does not follow a throw, and would
    drop all that the LAN sends. So its own subnets also get their routes here."""
    metric = Purpose.BYPASS << 24 | wanted.owner
    for prefix, route in devices.main_routes(view).items() if lans else ():
        if prefix.version == 4 or route.protocol != BY_KERNEL or prefix not in lans:
            continue
        if route.kind == UNICAST and view.devices_of(route) != ["lo"]:
            yield Route(prefix, wanted.table, UNICAST, metric, PROTOCOL, route.devices)


def _routes(
    wanted: Wanted, why: Purpose, prefixes: set[Prefix], tunnel: dict[int, int]
) -> Iterator[Route]:
    table, metric = wanted.table, why << 24 | wanted.owner
    if why == Purpose.TUNNEL:
        through = {version: (number,) for version, number in tunnel.items()}
        usable = (prefix for prefix in prefixes if prefix.version in through)
        return (Route(p, table, UNICAST, metric, PROTOCOL, through[p.version]) for p in usable)
    kind = THROW if why in (Purpose.BYPASS, Purpose.LAN) else UNREACHABLE
    return (Route(prefix, table, kind, metric, PROTOCOL) for prefix in prefixes)


def _follow_main(
    wanted: Wanted,
    view: View,
    lan: list[str],
    guarded: PrefixMap[bool],
    chosen: dict[Purpose, set[Prefix]],
) -> list[Route]:
    """Adds to `chosen` for the host's own routes into guarded space. Returns those that lose."""
    tunnels, main, overridden = devices.tunnels(view, wanted.name), devices.main_routes(view), []
    inside = {link.name for link in view.links.values() if devices.matches(link.name, lan)} | {"lo"}

    def leaves_by(route: Route | None, names: set[str]) -> bool:
        through = view.devices_of(route) if route else []
        return bool(through) and names.issuperset(through)

    def enters(route: Route | None) -> bool:
        """Of a route with several next hops, those in this tunnel get all of the flows."""
        safe = leaves_by(route, inside | tunnels)
        return bool(route and safe and wanted.name in view.devices_of(route))

    for prefix, route in main.items():
        if not guarded.get(prefix) or (prefix.is_default and not wanted.follows_main):
            continue
        if leaves_by(route, inside) and not prefix.is_default:
            chosen[Purpose.LAN].add(prefix)
        elif route.kind in REFUSALS:
            chosen[Purpose.HOLE].add(prefix)
        elif wanted.follows_main and enters(route):
            chosen[Purpose.TUNNEL].add(prefix)
        elif not leaves_by(route, tunnels) and not prefix.is_default:
            overridden.append(route)
    thrown = PrefixMap(dict.fromkeys(chosen[Purpose.LAN], True))
    chosen[Purpose.HOLE].update(route.prefix for route in overridden if thrown.get(route.prefix))
    if wanted.follows_main:
        others = (r for r in view.routes if r.protocol != PROTOCOL and r.table != MAIN)
        inward = {route.prefix: route for route in others if enters(route)}
        chosen[Purpose.TUNNEL].update(prefix for prefix in inward if guarded.get(prefix))
        tables = PrefixMap(main), PrefixMap(inward)
        into = (p for p in wanted.protected for t in tables if enters(t.get(p)))
        chosen[Purpose.TUNNEL].update(into)
    return overridden + [
        route
        for route in view.routes
        if route.protocol != PROTOCOL and route.table not in (MAIN, LOCAL, wanted.table)
        if route.kind == UNICAST and not route.prefix.is_default and guarded.get(route.prefix)
        if not leaves_by(route, tunnels)
    ]


def behind_homes(wanted: Wanted, homes: Iterable[Prefix]) -> set[Route]:
    metric = Purpose.HOME << 24 | wanted.owner
    return {Route(prefix, MAIN, UNREACHABLE, metric, PROTOCOL) for prefix in homes}


def first_priority(rules: Iterable[Rule], version: int) -> int:
    """Ahead of the host's other rules, as far as there is room."""
    others = (r for r in rules if r.version == version and r.protocol != PROTOCOL)
    room = (rule.priority - 3 for rule in others if rule.table != LOCAL)
    return max(1, min((USUAL_PRIORITY, *room)))


def rules(mark: int | None, owner: int, view: View, all_routes: Iterable[Route]) -> list[Rule]:
    """For all gateways, in the order in which to add them, once `all_routes` are in place.

    A rule that lets a mark pass has no use for a table's number, so it holds its owner's there.
    Those of `owner` give way to one for `mark`.
    """
    ours = (r for r in all_routes if r.protocol == PROTOCOL and purpose(r) != Purpose.RELEASE)
    tables = {(route.prefix.version, route.table) for route in ours if route.table != MAIN}
    passed = {(tag, other) for tag, other in _marks(view.rules) if tag != MARKS | owner}
    passed |= {(MARKS | owner, mark)} if mark else set()
    made = []
    for version in sorted({version for version, _ in tables}):
        first = first_priority(view.rules, version)
        made.append(Rule(version, first + 2, NO_OP, PROTOCOL))
        made += [
            Rule(version, first, GO_TO, PROTOCOL, tag, first + 2, m) for tag, m in sorted(passed)
        ]
        if version == 4:
            made.append(Rule(4, first, GO_TO, PROTOCOL, target=first + 2, for_dhcp=True))
        looked_up = sorted(table for of_version, table in tables if of_version == version)
        made += [Rule(version, first + 1, LOOK_UP, PROTOCOL, table) for table in looked_up]
    return made


def needless_rules(view: View, needed: list[Rule], all_routes: Iterable[Route]) -> list[Rule]:
    """In the order in which to remove them. The release's stay while its table does."""
    ours = [rule for rule in view.rules if rule.protocol == PROTOCOL and rule not in needed]
    if any(rule.priority >= RELEASE_PRIORITY for rule in ours):
        left = (r for r in all_routes if r.protocol == PROTOCOL and purpose(r) == Purpose.RELEASE)
        in_use = {route.prefix.version for route in left if route.table != MAIN}
        ours = [r for r in ours if r.priority < RELEASE_PRIORITY or r.version not in in_use]
    return sorted(ours, key=lambda rule: (rule.action, -rule.priority))


def marks(view: View) -> set[int]:
    """Those of all gateways' cells."""
    return {mark for _, mark in _marks(view.rules)}


def own_mark(wanted: Wanted, among: Iterable[Rule]) -> int | None:
    return dict(_marks(among)).get(MARKS | wanted.owner)


def _marks(among: Iterable[Rule]) -> Iterator[tuple[int, int]]:
    return ((r.table, r.mark) for r in among if r.protocol == PROTOCOL and r.target and r.mark)
