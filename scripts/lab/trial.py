"""One run of an experiment: by default on the seven nodes, with A's paths under observation."""

from __future__ import annotations

import inspect
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from types import ModuleType
from typing import Any, Generic, TypeVar

from lab.gateway import GraphGateway, set_variable
from lab.network import Network
from lab.node import LabError, wait_for
from lab.topologies import seven_nodes, seven_nodes_full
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
    parameters: Mapping[str, object] = field(default_factory=dict)  # columns of the CSV


def sweep(
    run: Callable[..., Figures],
    trial: Callable[[Network, str, float], BaseTrial] | None = None,
    **values: Iterable[object],
) -> dict[str, Case[Any]]:
    """A case for each mix of the values, which `run` gets as keywords after the trial."""
    choices = {name: [v] if isinstance(v, str) else list(v) for name, v in values.items()}
    try:
        inspect.signature(run).bind(None, **choices)
    except TypeError as error:
        raise LabError(
            f"{getattr(run, '__name__', 'run')}() does not fit the sweep: {error}"
        ) from None
    mixes = (dict(zip(choices, mix, strict=True)) for mix in product(*choices.values()))
    return {
        ", ".join(f"{name} {value}" for name, value in mix.items()): Case(
            partial(run, **mix), trial=trial, parameters=mix
        )
        for mix in mixes
    }


class BaseTrial:
    gateways: tuple[GraphGateway, ...]

    def __init__(self, network: Network, time_scale: float) -> None:
        self.network = network
        self._time_scale = time_scale

    def seconds(self, usual: int) -> int:
        """The length of a measurement, which --time-scale stretches."""
        return max(1, round(usual * self._time_scale))

    def set_all(self, **variables: object) -> None:
        """Sets variables in each graph that has them. One that none has is an error."""
        for name, value in variables.items():
            set_variable(self.gateways, name, value)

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

    TOPOLOGY: ModuleType = seven_nodes
    PATHS: Mapping[str, tuple[str, str]] = {"b": ("b", "path"), "c": ("c", "path")}  # at A; there

    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        self.TOPOLOGY.build(network)
        self.gateways = self.a, self.b, self.c = tuple(self.TOPOLOGY.gateways(network, driver))
        self.trace: dict[str, list[Reading]] = {}  # by far end: "b" and "c"
        self._handlers: dict[str, ControlSocket] = {}
        self._start = time.monotonic()

    def bottleneck(self, one_way: bool = False, **changes: object) -> None:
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
        hub, states = self._handlers["a"], [f"{self.PATHS[s][0]}/esp.state" for s in spokes]
        wait_for(lambda: all(hub.read(state) == "up" for state in states), "the handshakes")

    def read(self, site: str, handler: str) -> str:
        """Of gateway "a", "b" or "c", once it has started."""
        return self._handlers[site].read(handler)

    def write(self, site: str, handler: str, value: object = "") -> None:
        self._handlers[site].write(handler, str(value))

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
        near, far = self.PATHS[site]
        repaired = spoke.read(f"{far}/repair.state") == "on"
        return Reading(
            time=time.monotonic() - self._start,
            rate=float(hub.read(f"{near}/scheduler.current_rate").removesuffix("bps")),
            received=int(spoke.read(f"{far}/esp.opened")),
            lost=int(spoke.read(f"{far}/repair.lost" if repaired else f"{far}/unpad.lost")),
        )


class FullTrial(Trial):
    """On seven_nodes_full. `watch` follows A's direct path to B, and its path to the relay."""

    TOPOLOGY = seven_nodes_full
    PATHS: Mapping[str, tuple[str, str]] = {"b": ("direct", "direct"), "c": ("relay", "a")}

    def start(self, spokes: str = "bc") -> None:
        super().start(spokes)
        if set(self.trace) == set(self.PATHS):
            self.a.wait_until_up()
        wait_for(self.a.report, "A's monitor")


def jain_index(*shares: float) -> float:
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))
