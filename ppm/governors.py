"""A router's ModeGovernors, as the monitor reaches them: it reads demand, and asks for modes."""

import logging
import operator
from dataclasses import dataclass

from ppm import mode_policy
from ppm.handlers import Handlers
from ppm.leak import TokenRule
from ppm.mode_policy import Chooser, Demand, ModePolicy
from ppm.settings import SettingsByName

MARGIN = 0.012  # seconds before a decision at which demand is read

log = logging.getLogger("ppm")


@dataclass(frozen=True)
class _Path:
    offered: int  # bytes so far
    packets: int
    queued: int
    received: int
    capacity: int
    capacities: tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    """ModeGovernor's `demand`."""

    time: float
    deadline: float
    mode: int
    wanted: int
    tokens: float
    paths: list[_Path]

    @staticmethod
    def parse(text: str) -> "Reading":
        head, *lines = (line.split() for line in text.splitlines())
        rows = [[int(word) for word in line] for line in lines]
        paths = [_Path(r[0], r[1], r[2], r[3], r[4], tuple(r[5:])) for r in rows]
        now, deadline, mode, wanted, tokens = head
        return Reading(float(now), float(deadline), int(mode), int(wanted), float(tokens), paths)

    def since(self, before: "Reading") -> Demand:
        elapsed = self.time - before.time
        ladder = max((path.capacities for path in self.paths), key=lambda rates: rates[-1])
        demands = []
        for path, old in zip(self.paths, before.paths, strict=True):
            # A counter that has been reset gives nothing.
            offered, packets, received = (
                max(getattr(path, name) - getattr(old, name), 0) / elapsed
                for name in ("offered", "packets", "received")
            )
            wanted = min(8 * offered, max(path.capacities))
            mode = next(n for n, carried in enumerate(path.capacities) if carried >= wanted)
            scale = ladder[mode] / path.capacities[mode]
            share = path.capacity / path.capacities[self.mode]
            demands.append(
                Demand(
                    time=self.time,
                    elapsed=elapsed,
                    mode=self.mode,
                    tokens=self.tokens,
                    capacities=ladder,
                    capacity=share * ladder[self.mode],
                    offered=8 * offered * scale,
                    packets=packets * scale,
                    backlog=8 * path.queued * scale,
                    received=8 * received * scale,
                )
            )
        return max(demands, key=lambda d: (d.offered + d.backlog / elapsed, d.received))


def read_rule(handlers: Handlers, name: str) -> TokenRule:
    modes, interval, token_interval, most = (
        handlers.read(f"{name}.{handler}")
        for handler in ("modes", "interval", "token_interval", "most_tokens")
    )
    instants = round(float(token_interval) / float(interval))
    return TokenRule(len(modes.split()), float(interval), instants, int(most))


class Governor:
    def __init__(self, handlers: Handlers, name: str, rule: TokenRule, policy: ModePolicy) -> None:
        self.rule = rule
        self.due = 0.0  # on the handlers' monotonic clock
        self._handlers, self._name, self._policy = handlers, name, policy
        self._choose: Chooser | None = None
        self._last: Reading | None = None

    def step(self) -> None:
        reading = Reading.parse(self._handlers.read(f"{self._name}.demand"))
        wait = reading.deadline - reading.time - MARGIN
        interval = self.rule.interval
        self.due = self._handlers.monotonic() + (wait if wait > interval / 4 else wait + interval)
        last, self._last = self._last, reading
        if not last or reading.time <= last.time or not self._fits(reading, last):
            return
        if reading.mode != last.mode:
            log.debug("%s: mode %d, was %d", self._name, reading.mode, last.mode)
        if (mode := self._ask_policy(reading.since(last))) != reading.wanted:
            self._handlers.write(f"{self._name}.mode", str(mode))

    def _fits(self, reading: Reading, last: Reading) -> bool:
        """Not after a hot swap that has yet to be discovered."""
        same_ladder = len(reading.paths[0].capacities) == self.rule.modes
        return same_ladder and len(reading.paths) == len(last.paths)

    def _ask_policy(self, demand: Demand) -> int:
        try:
            self._choose = self._choose or self._policy(self.rule)
            mode = operator.index(self._choose(demand))
            if not 0 <= mode < self.rule.modes:
                raise ValueError(f"the modes are 0 to {self.rule.modes - 1}, not {mode}")
            return mode
        except Exception as error:
            failure = f"{self._name}: the mode policy failed, so the default takes over"
            log.error("%s: %s: %s", failure, type(error).__name__, error)
            self._choose = mode_policy.Thrifty(self.rule)
            return demand.mode


class Governors:
    """`policies` is by the `mode_policy` of the settings."""

    def __init__(
        self, handlers: Handlers, settings: SettingsByName, policies: dict[str, ModePolicy]
    ) -> None:
        self._handlers, self._settings, self._policies = handlers, settings, policies
        self._classes: dict[str, str] = {}
        self._all: dict[str, Governor] = {}

    def step(self, classes: dict[str, str]) -> float:
        """`classes` is the latest list of elements. Returns the seconds to wait before the next."""
        if classes is not self._classes:
            self._classes = classes
            self._discover()
        for governor in self._all.values():
            if governor.due <= self._handlers.monotonic():
                governor.step()
        now = self._handlers.monotonic()
        return max(min((governor.due - now for governor in self._all.values()), default=60), 0)

    def _discover(self) -> None:
        known, self._all = self._all, {}
        for name in (name for name, kind in self._classes.items() if kind == "ModeGovernor"):
            rule = read_rule(self._handlers, name)
            if name not in known or known[name].rule != rule:
                policy = self._settings.of(name).mode_policy
                known[name] = Governor(self._handlers, name, rule, self._policies[policy])
                log.info("%s: choosing among %d modes with %s", name, rule.modes, policy)
            self._all[name] = known[name]
