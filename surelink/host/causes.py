"""What is wrong with the host, or surprising, that the gateway cannot or must not mend."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from surelink.config import Config
from surelink.findings import Finding, Health
from surelink.host import devices, firewall, nft, routes, sysctl
from surelink.host.keeper import Keeper, Situation, strict_uplinks
from surelink.host.kernel import LOCAL
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.routes import Purpose
from surelink.host.wanted import PROTOCOL, Wanted, describe

MOST_NAMED = 4
DROPS_THAT_TELL = 3
_REFUSALS = {
    "device": ("device_unset", "The device cannot be set up"),
    "addresses": ("device_unset", "An Address cannot be set"),
    "routes": ("route_missing", "A route cannot be set"),
    "rules": ("route_missing", "A routing rule cannot be set"),
    "firewall": (
        "firewall_refused",
        "Only the routes guard the networks, as the table is not loaded",
    ),
    "isolation": ("firewall_refused", "The table for Isolate is not loaded"),
    "dns": ("dns_unset", "The servers in DNS are not set"),
}


def _some(items: Sequence[object]) -> str:
    more = f" and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else ""
    return ", ".join(map(str, items[:MOST_NAMED])) + more


def of_refusals(refused: Mapping[str, str]) -> Iterator[Finding]:
    for part, reason in refused.items():
        code, what = _REFUSALS[part]
        yield Finding(code, f"{what}: {reason}.", Health.DEGRADED)


def foresee(config: Config) -> list[Finding]:
    """What the guards would do on this host. It changes nothing, and needs no privilege."""
    wanted = describe(config)
    try:
        with closing(Keeper(config.name)) as keeper:
            return list(of_guards(wanted, keeper.survey(wanted, keeper.kernel.view())))
    except OSError:  # as in a sandbox without netlink
        return []


def of_guards(wanted: Wanted, now: Situation) -> Iterator[Finding]:
    if not nft.program() and not wanted.isolate:
        yield Finding(
            "no_firewall",
            "The nft command is missing, so only the routes guard the networks, and nothing drops "
            "a clear packet from the WAN with a forged source. Install nftables.",
        )
    if overridden := now.plan.overridden:
        ways = [f"{r.prefix} on {' '.join(now.view.devices_of(r))}" for r in overridden]
        prefixes = list(dict.fromkeys(str(route.prefix) for route in overridden))[:MOST_NAMED]
        yield Finding(
            "route_overridden",
            f"The guards override this host's route to {_some(ways)}. To use it, in the clear, add "
            f"this line to [Interface]: Bypass = {', '.join(prefixes)}",
        )
    yield from _misplaced(wanted, now)
    if retired := now.plan.retired:
        yield Finding(
            "prefix_retired",
            f"The file no longer covers {_some(retired)}, which stays unreachable until: "
            f"surelink unblock {wanted.name} {retired[0]}",
        )


def _misplaced(wanted: Wanted, now: Situation) -> Iterator[Finding]:
    """Where the file and the host disagree on what lies where."""
    trusted = [d for d in sorted(devices.uplinks(wanted, now.view)) if devices.matches(d, now.lan)]
    if trusted and not wanted.isolate:  # which has its own word on that
        yield Finding(
            "wan_inside",
            f"{trusted[0]} is in LanDevices, but it is an uplink, so neither guard covers it. Take "
            "it out, and list in Bypass what is local on it.",
            Health.DEGRADED,
        )
    thrown = (r.prefix for r in now.plan.routes if routes.purpose(r) == Purpose.LAN)
    if same := sorted(wanted.tunnelled.intersection(thrown)):
        yield Finding(
            "lan_overlaps",
            f"{_some(same)} is in AllowedIPs, and is also a LAN of this host, which wins. Renumber "
            "one of the two, or name the real LANs in LanDevices.",
            Health.DEGRADED,
        )
    foreign = (r for r in now.view.routes if r.protocol == PROTOCOL and r not in now.plan.routes)
    others = routes.guarded_by(route for route in foreign if not routes.is_own(route, wanted))
    theirs = PrefixMap({prefix: not prefix.is_default for prefix in others})
    if within := sorted(str(a) for a in wanted.endpoints if theirs.get(Prefix.of(a))):
        yield Finding(
            "endpoint_beside",
            f"The endpoint {_some(within)} is in another gateway's AllowedIPs, but cells never "
            "enter a tunnel, so they leave beside it. To go through another peer, use Via.",
        )
    if bridges := list(filter(sysctl.filters_bridged, sorted(now.uplinks))):
        yield Finding(
            "bridge_guarded",
            f"Frames that {bridges[0]} bridges pass the firewall, so the guards drop those to and "
            "from protected addresses. To stop that, run: "
            "sysctl -w net.bridge.bridge-nf-call-iptables=0",
        )


def of_routing(wanted: Wanted, now: Situation, has_firewall: bool) -> Iterator[Finding]:
    yield from _rules_ahead(wanted, now, has_firewall)
    yield from _shadows(wanted, now)
    if lost := now.lost_homes:
        yield Finding(
            "lan_missing",
            f"The LAN {_some(lost)} has lost its route, and is unreachable so that its packets do "
            f"not go to the WAN. If it has gone for good, run: "
            f"surelink unblock {wanted.name} {lost[0]}",
        )
    yield from _ipv6(wanted)
    yield from _reverse_paths(wanted, now, has_firewall)
    for version in () if "none" in wanted.lan_devices else wanted.versions:
        if not sysctl.forwards(version) and (version == 4 or sysctl.carries_ipv6(wanted.name)):
            yield Finding(
                "forwarding_off",
                f"IPv{version} forwarding is off, so only this host can use the tunnel. For a LAN, "
                f"run: {sysctl.forwarding_fix(version)}. Without one, write LanDevices = none.",
                Health.DEGRADED if version in lan_versions(now) else Health.HEALTHY,
            )


def lan_versions(now: Situation) -> set[int]:
    """The IP versions that the site's LANs have."""
    links = now.view.links.values()
    numbers = {link.number for link in links if devices.matches(link.name, now.lan)}
    numbers -= {link.number for link in links if link.name in devices.tunnels(now.view)}
    return {a.interface.version for a in now.view.addresses if a.is_global and a.device in numbers}


def _rules_ahead(wanted: Wanted, now: Situation, has_firewall: bool) -> Iterator[Finding]:
    for version in wanted.versions:
        ours = routes.first_priority(now.view.rules, version) + 1
        others = (r for r in now.view.rules if r.version == version and r.protocol != PROTOCOL)
        if rule := next((r for r in others if r.priority <= ours and r.table != LOCAL), None):
            yield Finding(
                "rule_ahead",
                f"The IPv{version} routing rule {rule.priority} comes before the tunnel's, so what "
                "it routes passes the guarding routes. Give it a priority above 3.",
                Health.HEALTHY if has_firewall else Health.DEGRADED,
            )


def _shadows(wanted: Wanted, now: Situation) -> Iterator[Finding]:
    """Others' routes in our table. Another gateway may have a part of one of our prefixes."""
    plan = now.plan
    foreign = [r for r in now.view.routes if r.table == wanted.table and r not in plan.routes]
    thrown = (
        {r.prefix for r in plan.routes if routes.purpose(r) < Purpose.TUNNEL} if foreign else ()
    )
    shadowed: list[Prefix] = []
    for route in (
        r for r in foreign if plan.guarded.get(r.prefix) and not routes.is_own(r, wanted)
    ):
        if route.protocol != PROTOCOL or routes.purpose(route) < Purpose.TUNNEL:
            shadowed += [] if route.prefix in thrown else [route.prefix]
        elif (
            route.prefix in wanted.tunnelled and route.metric < Purpose.TUNNEL << 24 | wanted.owner
        ):
            shadowed.append(route.prefix)
    if shadowed:
        yield Finding(
            "route_shadowed",
            f"Somebody else's route to {_some(shadowed)} wins in table {wanted.table}. If it is "
            "another gateway's, make the files agree, or run `surelink unblock` with its name.",
            Health.DEGRADED,
        )


def _ipv6(wanted: Wanted) -> Iterator[Finding]:
    if 6 in wanted.versions and not sysctl.carries_ipv6(wanted.name):
        meant = any(p.version == 6 and not p.is_default for p in wanted.tunnelled)
        yield Finding(
            "ipv6_off",
            "IPv6 is off on this host, so the tunnel carries only IPv4. None leaves beside it.",
            Health.DEGRADED if meant else Health.HEALTHY,
        )


def _reverse_paths(wanted: Wanted, now: Situation, has_firewall: bool) -> Iterator[Finding]:
    """A path that this keeps down makes the gateway degraded by itself."""
    strict = strict_uplinks(wanted, now)
    if len(now.uplinks) < 2 or not (wanted.path_devices or wanted.path_sources):
        whole = any(p.is_default for p in wanted.protected) or now.plan.overridden
        inside = whole or any(now.plan.guarded.get(Prefix.of(a)) for a in wanted.endpoints)
        strict = [d for d in strict if inside and not (has_firewall and sysctl.heeds_marks(d))]
    if strict:
        yield Finding(
            "reverse_path",
            f"Reverse-path filtering is strict on {_some(strict)}, which may drop the peer's "
            "cells. Run: sysctl -w net.ipv4.conf.all.rp_filter=2",
        )


class ForwardWatch:
    """Whether the host's firewall lets the tunnel's packets through. It goes by the rules where
    they leave no doubt, and otherwise by what has become of the packets since they last changed."""

    def __init__(self, gateway: str, ruleset: nft.Ruleset) -> None:
        self._gateway, self._ruleset = gateway, ruleset
        self._generation: int | None = None
        self._at_change: dict[str, int] = {}
        self._chains: dict[nft.Chain, bool] | None = None  # whether each is surely shut

    def _counts(self) -> dict[str, int]:
        counts = self._ruleset.counts(firewall.guard_table(self._gateway))
        return {name: counts.get(name, 0) for name in ("offered", "passed")}

    def note_changes(self) -> None:
        if (generation := self._ruleset.generation()) != self._generation:
            self._generation, self._at_change, self._chains = generation, self._counts(), None

    def findings(self, has_lan: bool) -> Iterator[Finding]:
        self.note_changes()
        offered, passed = (count - self._at_change[name] for name, count in self._counts().items())
        if passed or not (has_lan or offered):
            return
        if self._chains is None:
            self._chains = {
                c: _accepts_nothing_new(c) for c in self._ruleset.closed_forward_chains()
            }
        shut = [chain for chain, surely in self._chains.items() if surely]
        if shut or offered >= DROPS_THAT_TELL:
            names = [f"{chain.name} of table {chain.table}" for chain in shut or self._chains]
            where = f" See the chain {_some(names)}." if names else ""
            yield Finding(
                "forward_drops",
                f"This host's firewall forwards nothing to or from {self._gateway}.{where} Add "
                "rules that accept the device.",
                Health.DEGRADED,
            )


def _accepts_nothing_new(chain: nft.Chain) -> bool:
    rules = nft.chain_listing(chain).splitlines()
    may_accept = (r for r in rules if re.search(r"\b(accept|jump|goto|vmap|queue|xt)\b", r))
    return bool(rules) and all("established" in r and "new" not in r for r in may_accept)
