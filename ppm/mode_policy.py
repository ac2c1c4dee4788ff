"""From a peer's demand to the mode to ask for. ModeGovernor decides whether it is granted."""

import math
import runpy
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ppm.leak import TokenRule
from ppm.settings import SettingsError


@dataclass(frozen=True)
class Demand:
    """All that a policy is told, once before each instant. Rates are in bit/s of inner packets.
    With several paths, they are the busiest one's, carried over to the ladder of the fastest."""

    time: float  # seconds
    elapsed: float  # since the last
    mode: int
    tokens: float
    capacities: tuple[float, ...]  # of each mode
    capacity: float  # now, which congestion may have lowered
    offered: float
    packets: float  # offered, a second
    backlog: float  # bits
    received: float  # from the peer, cover traffic included

    def mode_for(self, rate: float) -> int:
        """The lowest that carries this, or else the lowest that carries the most."""
        wanted = min(rate, max(self.capacities))
        return next(mode for mode, carried in enumerate(self.capacities) if carried >= wanted)


Chooser = Callable[[Demand], int]
ModePolicy = Callable[[TokenRule], Chooser]  # called once for each ModeGovernor


class Paper:
    """Figure 2a of Sadeghi, Schulz and Varadharajan: aggressive increase, conservative slowdown.
    They give no t_dec; here it is half the bucket."""

    def __init__(self, rule: TokenRule) -> None:
        self._reserve = rule.most / 2
        self._average = 0.0

    def __call__(self, demand: Demand) -> int:
        now, ladder, tokens = demand.capacities[demand.mode], demand.capacities, int(demand.tokens)
        weight = 1 - 0.9 ** (demand.elapsed / 0.2)  # a tenth in each of its 200 ms
        self._average += weight * (demand.offered - self._average)
        if demand.offered > 0.9 * now:
            step = ladder[min(demand.mode + 1, len(ladder) - 1)] - now
            amplified = max(ladder[-1] - demand.offered, 0) / max(tokens, 1)
            return max(demand.mode, demand.mode_for(demand.offered + step / 2 + amplified))
        if now > 1.1 * self._average and tokens > self._reserve:
            return min(demand.mode, demand.mode_for(self._average))
        return demand.mode


class _Mean:
    """Of a rate, over the last so many seconds."""

    def __init__(self) -> None:
        self._parts: deque[tuple[float, float]] = deque()  # end, and amount
        self._sum = 0.0

    def add(self, demand: Demand, rate: float, seconds: float) -> float:
        self._parts.append((demand.time, rate * demand.elapsed))
        self._sum += rate * demand.elapsed
        while demand.time - self._parts[0][0] > max(seconds - demand.elapsed / 2, 0):
            self._sum -= self._parts.popleft()[1]
        return max(self._sum, 0) / max(seconds, demand.elapsed)


class Thrifty:
    """Spends one token on the way up and one on the way down, where the paper's spends several.
    docs/on-demand.md gives the reasons."""

    CELL = 1300 * 8  # bits, as a rule
    SMOOTHING = 0.3  # seconds; the wait that a burst may have to bear
    HEADROOM = 1.25
    FULL = 0.9  # of a mode's capacity
    SMALL_PACKET = 200 * 8
    ACK_SHARE = 0.0175  # 52 bytes for two full segments
    CHAT_GAP = 0.01  # seconds between cells; a conversation gains little from less
    LEAST_PATIENCE = 0.5  # seconds
    MEMORY = 300.0  # seconds

    def __init__(self, rule: TokenRule) -> None:
        self._rule = rule
        self._offered, self._packets, self._chat, self._heard = (_Mean() for _ in range(4))
        self._mode: int | None = None
        self._exceeded = [-math.inf] * rule.modes  # when each mode was last too low
        self._rose = self._fell = self._held = -math.inf
        self._patience = self.LEAST_PATIENCE
        self._usual_capacity = self._usual_received = 0.0

    def __call__(self, demand: Demand) -> int:
        self._note_change(demand)
        capacity = demand.capacities[demand.mode]
        seconds = max(self.SMOOTHING, 6 * self.CELL / capacity)
        offered = self._offered.add(demand, demand.offered, seconds)
        packets = self._packets.add(demand, demand.packets, seconds)
        # A conversation waits for cells, however few bytes it has.
        lasting = min(self._chat.add(demand, demand.packets, 2), 2 * packets)
        chat = self.CELL * min(2.5 * lasting, 1 / self.CHAT_GAP)
        need = demand.mode_for(max(self.HEADROOM * offered, chat, demand.backlog / seconds))
        self._exceeded[:need] = [demand.time] * need
        weight = min(demand.elapsed / self.MEMORY, 1)
        self._usual_capacity += weight * (capacity - self._usual_capacity)
        heard_before = self._usual_received
        self._usual_received = self._heard.add(demand, demand.received, 1)

        small = 0 < offered < packets * self.SMALL_PACKET
        wanted = demand.mode_for(chat)
        draining = demand.time - self._rose < 1 and demand.offered < capacity
        queued = demand.backlog > max(4 * self.CELL, capacity / 20) and not draining
        congested = demand.capacity < 0.8 * capacity
        if (queued or offered > self.FULL * capacity) and not congested:
            wanted = max(wanted, self._rise(demand, offered, small))
        # The peer has sped up, and its TCP cannot until our acknowledgements can.
        acks = self.ACK_SHARE * demand.received
        if small and demand.received > 2 * heard_before and acks > 2 * capacity:
            wanted = max(wanted, demand.mode_for(acks))
        return wanted if wanted > demand.mode else self._fall(demand, need)

    def _note_change(self, demand: Demand) -> None:
        before, self._mode = self._mode, demand.mode
        if before is None:
            self._held = demand.time
        elif demand.mode < before:
            self._fell = demand.time
        elif demand.mode > before:
            if self._fell > self._rose:  # was that lull worth its two tokens?
                worth = demand.time - self._fell > self._rule.token_interval
                self._patience = min(
                    max(self._patience * (0.5 if worth else 2), self.LEAST_PATIENCE),
                    max(2 * self._rule.token_interval, self.LEAST_PATIENCE),
                )
            self._rose = self._held = demand.time

    def _rise(self, demand: Demand, offered: float, small: bool) -> int:
        """A full path hides how much is wanted, so go as far as the last bursts went."""
        top = demand.mode_for(math.inf)
        step = min(max(demand.mode_for((1.5 if small else 3) * offered), demand.mode + 1), top)
        lately = sum(demand.time - when < self.MEMORY for when in self._exceeded)
        if small:  # acknowledgements, as a rule, which never need much
            return max(step, min(lately, demand.mode_for(2 * self.ACK_SHARE * demand.received)))
        guessed_low = demand.time - self._rose < 3
        return top if guessed_low or lately <= step else lately

    def _fall(self, demand: Demand, need: int) -> int:
        if demand.tokens < 2:  # one is for the way back up
            return demand.mode
        for mode in range(need, demand.mode):
            calm = demand.time - max(self._exceeded[mode], self._held)
            patience = self._patience
            saving = demand.capacities[demand.mode] - demand.capacities[mode]
            if saving < self._usual_capacity / 10:
                if mode > 0 and demand.tokens < self._rule.most - 1:
                    continue
                patience = max(patience, self._rule.token_interval / 4)
            # While demand is still on its way down, wait for where it ends.
            if calm >= patience + (2 * self.SMOOTHING if mode > need else 0):
                return mode
        return demand.mode


POLICIES: dict[str, ModePolicy] = {"thrifty": Thrifty, "paper": Paper}


def load(name: str) -> ModePolicy:
    """One of POLICIES, or a file that defines mode_policy(rule)."""
    if name in POLICIES:
        return POLICIES[name]
    try:
        policy: ModePolicy | None = runpy.run_path(name).get("mode_policy")
    except (Exception, SystemExit) as error:
        raise SettingsError(f"{name}: {type(error).__name__}: {error}") from None
    if not callable(policy):
        raise SettingsError(f"{name} must define mode_policy(rule)")
    return policy
