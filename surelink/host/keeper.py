"""The one loop: compare the kernel with what is wanted, and repair the difference.

It adds before it removes, and guards before it routes, so no step opens a gap.
"""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from surelink.config.protection import MARKS
from surelink.config.values import Interface
from surelink.host import devices, firewall, homes, kernel, nft, routes, sysctl
from surelink.host.firewall import Table
from surelink.host.kernel import Kernel, Route, Rule, View
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.resolver import Resolver
from surelink.host.routes import Plan, Purpose
from surelink.host.tables import Tables
from surelink.host.wanted import PROTOCOL, TUNNEL_GROUP, Wanted

PARTS = ("device", "addresses", "routes", "rules", "firewall", "dns", "folder")
MAX_UPLINKS = 256  # that are remembered
_GONE_ALREADY = (errno.ESRCH, errno.ENOENT, errno.EADDRNOTAVAIL)


@dataclass
class Changes:
    """What one pass did, by part."""

    mended: set[str] = field(default_factory=set)  # was as wanted before, and somebody changed it
    refused: dict[str, str] = field(default_factory=dict)  # with the reason


@dataclass(frozen=True)
class Saved:
    """A gateway's guards at one time."""

    routes: set[Route]
    rules: list[Rule]
    tables: dict[Table, str]
    guarded: set[Prefix] | None


@dataclass(frozen=True)
class Situation:
    """The host as the last pass found it, and what follows."""

    view: View
    uplinks: set[str]
    lan: list[str]
    plan: Plan
    homes: dict[Prefix, str]  # the site's own prefixes, with their devices
    lost_homes: list[Prefix]  # those that have no route now


class Keeper:
    """Of one gateway's share of the host."""

    def __init__(self, name: str, minds_isolation: bool = True) -> None:
        self.kernel, self.ruleset = Kernel(), nft.Ruleset()
        own = firewall.tables_of(name)[: None if minds_isolation else -1]
        self.tables, self.resolver = Tables(name, self.ruleset, own), Resolver(name)
        self.situation: Situation | None = None
        self._uplinks: list[str] = []  # every device that has been one, the latest last
        if (table := firewall.guard_table(name)) in self.ruleset.tables():
            self._uplinks = nft.names_in(table, "uplinks")
        self._addresses: tuple[Interface, ...] = ()  # that this has put on the device
        self._rules: list[Rule] = []
        # These two are read from the kernel only at first, since anybody may remove its routes.
        self._guarded: set[Prefix] | None = None
        self._homes: dict[Prefix, str] = {}
        self._settled: object = None  # all that went into the last pass, if it had nothing to do
        self._guard: tuple[object, str] = (None, "")  # what went into that table's text, and it

    def close(self) -> None:
        self.kernel.close()
        self.ruleset.close()

    def survey(self, wanted: Wanted, view: View, preparing: bool = False) -> Situation:
        """Changes nothing on the host."""
        now = sorted(filter(devices.is_plain, devices.uplinks(wanted, view)))
        self._uplinks = [*(d for d in self._uplinks if d not in now), *now][-MAX_UPLINKS:]
        uplinks = set(self._uplinks)
        lan, link = devices.lan(wanted, view, uplinks), view.link(wanted.name)
        usable = link and link.up and wanted.mtu and not preparing
        tunnel = dict.fromkeys(_versions(wanted.name), link.number) if link and usable else {}
        if self._guarded is None:
            own = routes.own_routes(wanted, view)
            self._guarded = routes.guarded_by(own)
            left = (route.prefix for route in own if routes.purpose(route) == Purpose.HOME)
            self._homes = dict.fromkeys(left, homes.UNKNOWN_DEVICE)
        routed = homes.routed(wanted, view, lan) if wanted.mtu else {}
        self._homes = homes.remembered(wanted, self._homes, routed, uplinks)
        plan = routes.plan(wanted, view, self._guarded, lan, tunnel, preparing)
        self._guarded = {*wanted.protected, *plan.retired}
        plan.routes.update(routes.behind_homes(wanted, self._homes))
        return Situation(view, uplinks, lan, plan, self._homes, sorted(self._homes.keys() - routed))

    def forget(self, prefix: Prefix) -> None:
        """The next pass frees it, unless it is wanted."""
        self._guarded = (self._guarded or set()) - {prefix}
        self._homes = {other: device for other, device in self._homes.items() if other != prefix}
        self._settled = None

    def last_isolated_lan(self, name: str) -> list[str]:
        """As an earlier run has left it."""
        table = firewall.isolation_table(name)
        names = nft.names_in(table, "inside") if table in self.ruleset.tables() else []
        return [each for each in names if devices.is_plain(each.removesuffix("*"))]

    def keep(self, wanted: Wanted, isolated_lan: Iterable[str], preparing: bool = False) -> Changes:
        """While `preparing` for a graph that may yet fail, it removes no guard, and routes nothing
        into the tunnel."""
        changes, view = Changes(), self.kernel.view()
        if wanted.mtu and not preparing and self._keep_device(wanted, view, changes):
            view = self.kernel.view()
        inputs = (wanted, view, preparing, _versions(wanted.name))
        if inputs != self._settled or not self.situation:
            before, self.situation = self.situation, self.survey(wanted, view, preparing)
            acted = self._keep_routes(wanted, self.situation, before, preparing, changes)
            self._settled = None if acted else inputs
        self._keep_firewall(wanted, self.situation, isolated_lan, preparing, changes)
        if not preparing and (link := view.link(wanted.name)):
            if self.resolver.keep(wanted.dns, link.number):
                changes.mended.add("dns")
            if self.resolver.failure:
                changes.refused["dns"] = self.resolver.failure
        return changes

    def _change(self, part: str, requests: list[bytes], changes: Changes) -> None:
        for index, number in self.kernel.change(requests).items():
            if not (kernel.is_removal(requests[index]) and number in _GONE_ALREADY):
                fix = "; this needs CAP_NET_ADMIN" if number == errno.EPERM else ""
                changes.refused.setdefault(part, os.strerror(number) + fix)

    def _keep_device(self, wanted: Wanted, view: View, changes: Changes) -> bool:
        """Returns whether it has changed anything."""
        if not (link := view.link(wanted.name)):
            return False
        right = link._replace(up=True, mtu=wanted.mtu, group=TUNNEL_GROUP)
        if link != right:
            changes.mended.add("device")
            self._change("device", [kernel.link_request(right)], changes)
        present = {address.interface for address in view.addresses if address.device == link.number}
        versions = _versions(wanted.name)
        missing = [a for a in wanted.addresses if a not in present and a.version in versions]
        outdated = [a for a in self._addresses if a in present and a not in wanted.addresses]
        if any(
            map(_is_on_link, wanted.addresses)
        ):  # or a daemon might pick the kernel's random one
            outdated += filter(_is_on_link, present.difference(wanted.addresses, outdated))
        if outdated:  # the first address of a subnet takes the others with it
            missing = [a for a in wanted.addresses if a.version in versions]
        if missing:
            changes.mended.add("addresses")
        requests = [kernel.address_request(link.number, a, add=False) for a in outdated]
        requests += [kernel.address_request(link.number, a, add=True) for a in missing]
        self._change("addresses", requests, changes)
        self._addresses = wanted.addresses
        return link != right or bool(requests)

    def _keep_routes(
        self,
        wanted: Wanted,
        now: Situation,
        before: Situation | None,
        preparing: bool,
        changes: Changes,
    ) -> bool:
        """Returns whether it has changed anything."""
        view, own = now.view, routes.own_routes(wanted, now.view)
        needed = now.plan.routes
        if not sysctl.has_ipv6():
            needed = {route for route in needed if route.prefix.version == 4}
        missing = needed - own
        strays = [r for r in view.routes if r.table == MARKS and r.protocol != PROTOCOL]
        needless = [r for r in own - needed if not preparing or routes.is_for_lan(r)]
        needless += strays
        leaving = set(needless)
        after = [*(route for route in view.routes if route not in leaving), *missing]
        rules = routes.rules(wanted.mark, wanted.owner, view, after)
        new_rules = [rule for rule in rules if rule not in view.rules]
        old_rules = [] if preparing else routes.needless_rules(view, rules, after)
        if before and (strays or not before.plan.routes.isdisjoint(missing)):
            changes.mended.add("routes")
        if any(rule in self._rules for rule in new_rules):
            changes.mended.add("rules")
        self._rules = rules
        self._add(missing, new_rules, changes)
        if not changes.refused.keys() & {"routes", "rules"}:
            self._remove(needless, old_rules, changes)
        return bool(missing or new_rules or old_rules or needless)

    def _add(self, missing: Iterable[Route], rules: list[Rule], changes: Changes) -> None:
        ordered = sorted(missing, key=routes.purpose, reverse=True)
        self._change("routes", [kernel.route_request(r, add=True) for r in ordered], changes)
        self._change("rules", [kernel.rule_request(r, add=True) for r in rules], changes)

    def _remove(self, needless: Iterable[Route], rules: list[Rule], changes: Changes) -> None:
        ordered = sorted(needless, key=routes.purpose)
        self._change("rules", [kernel.rule_request(r, add=False) for r in rules], changes)
        self._change("routes", [kernel.route_request(r, add=False) for r in ordered], changes)

    def _keep_firewall(
        self,
        wanted: Wanted,
        now: Situation,
        isolated_lan: Iterable[str],
        preparing: bool,
        changes: Changes,
    ) -> None:
        marks = {rule.mark for rule in self._rules if rule.mark} | {wanted.mark}
        marks |= routes.marks(now.view) if preparing else set()
        link = now.view.link(wanted.name)
        others = {a.interface.ip for a in now.view.addresses if not link or a.device != link.number}
        if shared := {address for address in wanted.addresses if address.ip in others}:
            own = tuple(address for address in wanted.addresses if address not in shared)
            wanted = replace(wanted, addresses=own)  # cells may have an uplink's address
        inputs = (wanted, now.plan.guarded.values, now.homes, now.lan, now.uplinks, marks)
        if self._guard[0] != inputs:
            self._guard = (
                inputs,
                firewall.guard(wanted, now.plan.guarded, now.homes, now.lan, now.uplinks, marks),
            )
        bodies = {}
        if wanted.isolate:  # first, since nothing stands behind it
            table = firewall.isolation_table(wanted.name)
            bodies[table] = firewall.isolation(wanted, isolated_lan, marks)
        bodies[firewall.guard_table(wanted.name)] = self._guard[1]
        # A loose filter minds only a way back that is refused, as that to a guarded router may be.
        loose = sysctl.filtered(now.uplinks) if now.plan.overridden else []
        if filtered := sorted({*strict_uplinks(wanted, now), *loose}):
            bodies[firewall.arp_table(wanted.name)] = firewall.arp(wanted)
        if not nft.program() and not wanted.isolate:
            bodies = {}
        if self.tables.keep(bodies, removes=not preparing):
            changes.mended.add("firewall")
        for table, reason in self.tables.refused.items():
            isolation = table == firewall.isolation_table(wanted.name)
            changes.refused["isolation" if isolation else "firewall"] = reason
        for device in filtered if bodies else ():
            if not sysctl.heeds_marks(device):
                sysctl.heed_marks(device)

    def save(self, wanted: Wanted) -> Saved:
        view = self.kernel.view()
        return Saved(
            routes.own_routes(wanted, view),
            [rule for rule in view.rules if rule.protocol == PROTOCOL],
            {table: nft.listing(table) for table in self.tables.present()},
            self._guarded,
        )

    def restore(self, wanted: Wanted, saved: Saved) -> None:
        """Takes back what was added since, and puts back the guards that have gone."""
        view = self.kernel.view()
        own = routes.own_routes(wanted, view)
        lost = [r for r in saved.routes - own if routes.purpose(r) != Purpose.TUNNEL]
        self._shift(wanted, view, own - saved.routes, lost, saved.rules)
        self.tables.restore(saved.tables)
        self._guarded = saved.guarded
        self.situation = None

    def lift(self, wanted: Wanted, leaving: set[Route], keeps_mark: bool) -> Changes:
        """Removes those of a gateway's routes, and the rules that only they needed."""
        view = self.kernel.view()
        current = [rule for rule in view.rules if rule.priority < routes.RELEASE_PRIORITY]
        return self._shift(wanted, view, leaving, [], current if keeps_mark else [])

    def _shift(
        self, wanted: Wanted, view: View, leaving: set[Route], coming: list[Route], like: list[Rule]
    ) -> Changes:
        """This gateway's cells keep the mark that they have among the rules `like`, if any, and
        the release's rules among those stay too."""
        after = [*(route for route in view.routes if route not in leaving), *coming]
        rules = routes.rules(routes.own_mark(wanted, like), wanted.owner, view, after)
        rules += [rule for rule in like if rule.priority >= routes.RELEASE_PRIORITY]
        changes = Changes()
        self._add(coming, [rule for rule in rules if rule not in view.rules], changes)
        self._remove(leaving, routes.needless_rules(view, rules, after), changes)
        return changes

    def lift_all(self) -> Changes:
        """The routes and rules of all gateways."""
        view, changes = self.kernel.view(), Changes()
        ours = (route for route in view.routes if route.protocol == PROTOCOL)
        self._remove(ours, routes.needless_rules(view, [], []), changes)
        return changes

    def remove_tables(self, tables: Iterable[Table]) -> None:
        for table in set(tables).intersection(self.ruleset.tables()):
            nft.replace(table, "")

    def follow_routes(self, wanted: Wanted) -> None:
        """Makes a stopped gateway's table guard just what its routes do."""
        own = sorted(
            routes.own_routes(wanted, self.kernel.view()), key=routes.purpose, reverse=True
        )
        kinds = Purpose.GUARD, Purpose.BYPASS
        telling = (r for r in own if routes.purpose(r) in kinds and not routes.is_for_lan(r))
        guarded = PrefixMap({r.prefix: routes.purpose(r) == Purpose.GUARD for r in telling})
        if not guarded.values:
            self.remove_tables([firewall.guard_table(wanted.name), firewall.arp_table(wanted.name)])
        elif (table := firewall.guard_table(wanted.name)) in self.tables.present():
            nft.run("-f", "-", script=firewall.refill(table, guarded))


def _is_on_link(address: Interface) -> bool:
    return address.version == 6 and address.ip.is_link_local


def _versions(device: str) -> tuple[int, ...]:
    return (4, 6) if sysctl.carries_ipv6(device) else (4,)


def strict_uplinks(wanted: Wanted, now: Situation) -> list[str]:
    """Those whose reverse-path filter would refuse a cell from a guarded address."""
    return sysctl.filtered(now.uplinks, (sysctl.STRICT,)) if 4 in wanted.versions else []
