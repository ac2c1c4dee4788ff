"""When a running gateway looks at its host, and what it says of it."""

import time
from collections import Counter
from contextlib import suppress

from surelink import process
from surelink.findings import Finding
from surelink.host import causes, devices, firewall, kernel, netlink, nft
from surelink.host.keeper import PARTS, Changes, Keeper
from surelink.host.prefixes import Prefix
from surelink.host.wanted import Wanted
from surelink.status.host_state import HostState, IsolationState

# In seconds. News is the rule; the full check is for what makes none.
FULL_CHECK_EVERY, RETRY_EVERY, GLANCE_EVERY = 60.0, 2.0, 1.0
SHORTEST_REST, LONGEST_REST = 0.02, 0.5  # after a pass, so that a storm of news cannot fill a CPU


class Upkeep:
    def __init__(self, name: str) -> None:
        self.keeper = Keeper(name)
        self.repairs: Counter[str] = Counter(dict.fromkeys(PARTS, 0))
        self.wanted = Wanted(name)
        self.isolated_lan: list[str] = []
        self._routing_news = netlink.News(netlink.ROUTE, kernel.NEWS_GROUPS)
        self._firewall_news: netlink.News | None = None
        with suppress(OSError):  # the kernel may have no nftables
            self._firewall_news = netlink.News(netlink.NETFILTER, [nft.NEWS_GROUP])
        self._forwarding = causes.ForwardWatch(name, self.keeper.ruleset)
        self._refused: dict[str, str] = {}
        self._findings: list[Finding] | None = None  # of the last pass that had a reason
        self._due = self._rested = 0.0

    def close(self) -> None:
        for opened in (self.keeper, self._routing_news, self._firewall_news):
            if opened:
                opened.close()

    def aim_at(self, wanted: Wanted, isolated_lan: list[str], preparing: bool = False) -> Changes:
        self.wanted, self.isolated_lan = wanted, isolated_lan
        self.keeper.tables.in_doubt = True
        return self._pass(preparing)

    def free(self, prefix: Prefix) -> None:
        self.keeper.forget(prefix)
        self._pass()

    def _pass(self, preparing: bool = False, routine: bool = False) -> Changes:
        began, before = time.monotonic(), self.keeper.situation
        changes = self.keeper.keep(self.wanted, self.isolated_lan, preparing)
        now = time.monotonic()
        self._refused = changes.refused
        if not routine or self.keeper.situation is not before or changes != Changes():
            self._findings = None
        self._rested = now + min(max(2 * (now - began), SHORTEST_REST), LONGEST_REST)
        unfinished = changes.refused or self.keeper.tables.in_doubt
        self._due = now + (RETRY_EVERY if unfinished else FULL_CHECK_EVERY)
        return changes

    def waits_for(self) -> tuple[list[netlink.News], float]:
        """What should wake the next call of `tend`, and the seconds until it is due anyway."""
        if (rest := self._rested - time.monotonic()) > 0:
            return [], rest
        return list(filter(None, (self._routing_news, self._firewall_news))), GLANCE_EVERY

    def tend(self, urgently: bool = False) -> bool:
        """Returns whether it has repaired anything."""
        now = time.monotonic()
        if now < self._rested and not urgently:
            return False
        news = self._routing_news.take() or bool(self._refused and now >= self._due)
        doubt = bool(self._firewall_news and self._firewall_news.take(b"surelink"))
        self.keeper.tables.in_doubt |= doubt or now >= self._due
        news = news or doubt or self.keeper.resolver.is_disturbed()
        mended = self._pass(routine=not news).mended if news or now >= self._due else set()
        self._forwarding.note_changes()
        for part in sorted(mended):
            self.count_repair(part)
        return bool(mended)

    def count_repair(self, part: str) -> None:
        self.repairs[part] += 1
        process.say(f"{self.wanted.name}: something changed its {part}; repaired")

    def has_device(self) -> bool:
        return bool(self.keeper.situation and self.keeper.situation.view.link(self.wanted.name))

    def findings(self) -> list[Finding]:
        now, wanted = self.keeper.situation, self.wanted
        assert now
        if self._findings is None:
            self._findings = [
                *causes.of_refusals(self._refused),
                *causes.of_routing(wanted, now, self._holds(firewall.guard_table(wanted.name))),
                *causes.of_guards(wanted, now),
            ]
        return [*self._findings, *self._forwarding.findings(bool(causes.lan_versions(now)))]

    def _holds(self, table: firewall.Table) -> bool:
        return self.keeper.tables.holds(table)

    def state(self) -> HostState:
        now, table = self.keeper.situation, firewall.guard_table(self.wanted.name)
        assert now
        counts = self.keeper.tables.counts(table)
        return HostState(
            table=self.wanted.table,
            mark=self.wanted.mark,
            firewall=self._holds(table),
            uplinks=sorted(now.uplinks),
            lan=now.lan,
            retired=list(map(str, (*now.plan.retired, *now.lost_homes))),
            drops={reason: counts[reason] for reason in firewall.GUARD_DROPS},
            repairs=dict(self.repairs),
        )

    def isolation(self) -> IsolationState | None:
        now, table = self.keeper.situation, firewall.isolation_table(self.wanted.name)
        if not (now and self.wanted.isolate and self._holds(table)):
            return None
        inside = sorted({"lo", self.wanted.name, *self.isolated_lan})
        outward = sorted(devices.with_default_route(now.view, self.wanted.name))
        misplaced = [device for device in outward if devices.matches(device, inside)]
        return IsolationState(inside, self.keeper.tables.counts(table), misplaced)
