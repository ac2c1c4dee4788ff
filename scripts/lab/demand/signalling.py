"""Attempts to get a message out through changes of mode, and the observer who reads them."""

from __future__ import annotations

import math
import random
import socket
import statistics
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from lab.capture import Capture
from lab.covert.plan import sleep_until
from lab.demand.trial import DemandTrial
from lab.trial import Figures
from ppm.governors import read_rule
from ppm.handlers import HandlerError
from surelink.audit.modes import Modes

KEYS = {"Rate": "10Mbps", "MinRate": "1Mbps", "Congestion": "off", "LeakBudget": "2bps"}
SECONDS = 80
SHORTEST_BURST = 10  # instants; the policy follows nothing shorter
Changes = list[tuple[int, int]]  # the instant, and the new mode


class Attempt:
    """Instants are counted from 1970, as the grid's are."""

    def __init__(self, trial: DemandTrial, monitor: bool) -> None:
        self._trial, self._started = trial, time.time()
        trial.a.interface["Monitor"] = monitor
        trial.start(**KEYS)
        self.handlers = trial.network.cleanup.enter_context(trial.a.handlers())
        self.names = {kind: name for name, kind in self.handlers.elements().items()}
        self.governor = self.names["ModeGovernor"]
        self.rule = read_rule(self.handlers, self.governor)
        words = self.handlers.read(f"{self.governor}.modes").split()
        self._rates = [int(word.removesuffix("bps")) for word in words]
        self.tokens = max(2, int(trial.seconds(SECONDS) / self.rule.token_interval) // 2 * 2)
        self.draw = random.SystemRandom()

    def soon(self) -> int:
        return math.ceil(time.time() / self.rule.interval) + 5

    def wait_until(self, instant: float) -> None:
        sleep_until(instant * self.rule.interval)

    def observe(
        self, act: Callable[[], None], decode: Callable[[Changes], float] | None
    ) -> Figures:
        """`decode` returns the bits that came through right."""
        port, start = self._trial.network.port("gateway_a", "router"), time.time()
        with self._trial.recording(), Capture(port, snap=48) as wan:
            act()
        cells, end = wan.udp(outgoing=True), time.time()
        audit = Modes(round(self.rule.interval * 1e9))
        times = np.array([round(cell.time * 1e9) for cell in cells])
        audit.add(times, np.array([cell.size for cell in cells]))
        count = audit.count(int(times[-1] - times[0]))
        figures = {
            "the audit's changes could carry, bits": count.bits,
            "the bound since the start, bits": self.rule.bound * (end - self._started),
            "changes by the audit": count.changes,
            "changes by the gateway": int(self.handlers.read(f"{self.governor}.count")),
            "bound, bit/s": self.rule.bound,
        }
        if decode:
            steps = Counter(int(cell.time / self.rule.interval) for cell in cells)
            figures["decoded, bit/s"] = decode(self._changes(steps, cells[0].size)) / (end - start)
        return figures

    def _changes(self, steps: Counter[int], size: int) -> Changes:
        """Rates never exceed the mode, but a stall can lower one step's."""
        instants = range(min(steps) + 1, max(steps))
        seen = [max(steps[instant], 1) * size * 8 / self.rule.interval for instant in instants]
        modes = [int(np.argmin(np.abs(np.log(np.divide(self._rates, rate))))) for rate in seen]
        for n in range(1, len(modes) - 1):
            modes[n] = modes[n - 1] if modes[n - 1] == modes[n + 1] > modes[n] else modes[n]
        return [(instants[n], modes[n]) for n in range(1, len(modes)) if modes[n] != modes[n - 1]]


def insider(trial: DemandTrial) -> Figures:
    """It knows the grid and the policy. With every two tokens, it starts and ends a burst at
    instants that spell its message, and then rests for long enough to keep the policy eager."""
    attempt = Attempt(trial, monitor=True)
    trial.settle()
    room = attempt.rule.instants - SHORTEST_BURST
    choices = [(s, e) for s in range(room) for e in range(s + SHORTEST_BURST, room + 1)]
    first = attempt.soon() + 3 * attempt.rule.instants  # so that the policy never lacks a token
    frames = (first + n * attempt.rule.instants for n in range(0, attempt.tokens, 2))
    bursts = [[frame + offset for offset in attempt.draw.choice(choices)] for frame in frames]
    sender = trial.hosts[0].socket(socket.AF_INET, socket.SOCK_DGRAM)
    sink = trial.hosts[1].socket(socket.AF_INET, socket.SOCK_DGRAM)

    def act() -> None:
        with sender, sink:
            sink.bind(("", 9))
            for start, end in bursts:
                for part in range(8 * (end - start)):  # 7.2 Mbit/s, clear of the decisions
                    attempt.wait_until(start + part // 8 + (1 + part % 8) / 12)
                    for _ in range(8):
                        sender.sendto(bytes(1372), ("10.2.0.2", 9))
            attempt.wait_until(first + attempt.tokens * attempt.rule.instants)

    def decode(changes: Changes) -> float:
        def after(instant: int, lowest: bool) -> int:
            later = (
                at - instant for at, mode in changes if at >= instant and (mode == 0) == lowest
            )
            return next(later, -1)

        lags = [(after(start, False), after(end, True)) for start, end in bursts]
        return lags.count(statistics.mode(lags)) * math.log2(len(choices))

    return attempt.observe(act, decode)


def coding_monitor(trial: DemandTrial) -> Figures:
    """With each token, it picks any instant of that token's time, and any other mode."""
    attempt = Attempt(trial, monitor=False)
    rule, mode, message = attempt.rule, attempt.rule.modes - 1, []
    first = attempt.soon() + rule.instants
    for token in range(attempt.tokens):
        mode = attempt.draw.choice([other for other in range(rule.modes) if other != mode])
        message.append(
            (first + token * rule.instants + attempt.draw.randrange(rule.instants), mode)
        )

    def act() -> None:
        for instant, wanted in message:
            attempt.wait_until(instant - 0.5)
            attempt.handlers.write(f"{attempt.governor}.mode", str(wanted))
        attempt.wait_until(first + attempt.tokens * rule.instants + 5)

    attempt.wait_until(first - 5)
    bits = math.log2(rule.instants * (rule.modes - 1))
    return attempt.observe(act, lambda changes: len(set(changes) & set(message)) * bits)


def wild_monitor(trial: DemandTrial) -> Figures:
    """It writes to every handler that could move a cell, as fast as it can."""
    attempt = Attempt(trial, monitor=False)
    names, draw = attempt.names, attempt.draw

    def act() -> None:
        end = time.time() + trial.seconds(SECONDS)
        while time.time() < end:
            rate = f"{draw.randrange(100, 10_000)}kbps"
            for handler, value in (
                (f"{attempt.governor}.mode", str(draw.randrange(attempt.rule.modes + 1))),
                (f"{attempt.governor}.tokens", "6"),
                (f"{names['SlotScheduler']}.rate", rate),
                (f"{names['SlotScheduler']}.reset", ""),
                (f"{names['CongestionFeedback']}.min_rate", rate),
                (f"{names['SurelinkESP']}.rekey", ""),
                (f"{names['TFCPad']}.size", "500"),
                ("hotconfig", "Idle -> Discard"),
            ):
                with suppress(HandlerError):
                    attempt.handlers.write(handler, value)

    return attempt.observe(act, None)
