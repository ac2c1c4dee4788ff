"""One run of an experiment: by default on the seven nodes, with A's paths under observation."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from lab.gateway import GraphGateway
from lab.network import Network
from lab.node import wait_for
from lab.topologies import seven_nodes
from ppm.handlers import ControlSocket

Figures = dict[str, float]
Traces = dict[str, dict[str, list[tuple[float, float]]]]  # by quantity and line: seconds, value
SAMPLE_EVERY = 0.1
SLOWEST_READING = 0.01  # seconds

AnyTrial = TypeVar("AnyTrial", bound="BaseTrial")


@dataclass(frozen=True)
class Case(Generic[AnyTrial]):
    run: Callable[[AnyTrial], Figures]  # the first figure is the one that is plotted
    paper: Figures = field(default_factory=dict)
    trial: Callable[[Network, str, float], AnyTrial] | None = None  # by default, a Trial


class BaseTrial:
    gateways: tuple[GraphGateway, ...]

    def __init__(self, network: Network, time_scale: float) -> None:
        self.network = network
        self._time_scale = time_scale

    def seconds(self, usual: int) -> int:
        """The length of a measurement, which --time-scale stretches."""
        return max(1, round(usual * self._time_scale))

    def set_all(self, **variables: object) -> None:
        for gateway in self.gateways:
            gateway.variables |= variables

    def traces(self) -> Traces:
        raise NotImplementedError


@dataclass(frozen=True)
class Reading:
    time: float  # since the trial's start
    rate: float  # bit/s, as the controller has set it
    received: int  # cells, by the far gateway's count
    lost: int  # before repair


@dataclass(frozen=True)
class Stretch:
    """What one path did over some time."""

    readings: list[Reading]
    packet_size: int

    @property
    def delivered(self) -> float:
        """In Mbit/s."""
        first, last = self.readings[0], self.readings[-1]
        return (
            (last.received - first.received) * self.packet_size * 8 / (last.time - first.time) / 1e6
        )

    @property
    def loss(self) -> float:
        """In percent."""
        first, last = self.readings[0], self.readings[-1]
        lost = last.lost - first.lost
        return 100 * lost / max(1, lost + last.received - first.received)

    @property
    def mean_rate(self) -> float:
        """In Mbit/s."""
        return statistics.fmean(reading.rate for reading in self.readings) / 1e6


class Trial(BaseTrial):
    """Set the gateways' variables and shape the links, then `start` and `watch`."""

    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        seven_nodes.build(network)
        self.gateways = self.a, self.b, self.c = tuple(seven_nodes.gateways(network, driver))
        self.trace: dict[str, list[Reading]] = {}  # by far end: "b" and "c"
        self._handlers: dict[str, ControlSocket] = {}
        self._start = time.monotonic()

    def bottleneck(self, one_way: bool = False, **changes: float) -> None:
        a, b = seven_nodes.BOTTLENECK
        self.network.shape(a, b, one_way, **changes)

    def start(self, spokes: str = "bc") -> None:
        """Starts those gateways, and A if it is not running, and waits until they are connected."""
        sites = spokes if self._handlers else spokes + "a"
        for site in sites:
            getattr(self, site).start()
        for site in sites:
            self._handlers[site] = self.network.cleanup.enter_context(
                getattr(self, site).handlers()
            )
        if not self.trace:
            self._start = time.monotonic()
        for site in spokes:
            self.trace[site] = []
        hub = self._handlers["a"]
        wait_for(lambda: all(hub.read(f"{s}/esp.state") == "up" for s in spokes), "the handshakes")

    def watch(
        self, seconds: float, until: Callable[[Reading], bool] | None = None
    ) -> dict[str, Stretch]:
        """Reads the paths for that long, or until the path to B meets the condition."""
        first = {site: len(readings) for site, readings in self.trace.items()}
        end = time.monotonic() + seconds
        while True:
            for site, readings in self.trace.items():
                readings.append(self._read(site))
            if time.monotonic() >= end or (until and until(self.trace["b"][-1])):
                break
            time.sleep(min(SAMPLE_EVERY, max(0, end - time.monotonic())))
        size = int(str(self.a.variables["PACKET_SIZE"]))
        return {site: Stretch(self.trace[site][index:], size) for site, index in first.items()}

    def traces(self) -> Traces:
        lines = {
            f"A to {site.upper()}": [(round(r.time, 3), r.rate / 1e6) for r in readings]
            for site, readings in self.trace.items()
        }
        return {"Mbit/s": lines}

    def _read(self, site: str) -> Reading:
        """A reading that was held up has counts from after its time, so it is taken again."""
        for _ in range(20):
            reading = self._read_once(site)
            if time.monotonic() - self._start - reading.time < SLOWEST_READING:
                break
        return reading

    def _read_once(self, site: str) -> Reading:
        hub, spoke = self._handlers["a"], self._handlers[site]
        repaired = spoke.read("path/repair.state") == "on"
        return Reading(
            time=time.monotonic() - self._start,
            rate=float(hub.read(f"{site}/scheduler.current_rate").removesuffix("bps")),
            received=int(spoke.read("path/esp.opened")),
            lost=int(spoke.read("path/repair.lost" if repaired else "path/unpad.lost")),
        )


def jain_index(*shares: float) -> float:
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))
