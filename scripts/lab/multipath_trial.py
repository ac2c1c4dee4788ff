"""One run of an experiment on the three-path testbed, with traffic from A to B."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lab.flows import Streams, Tickers
from lab.gateway import start_all
from lab.network import Network
from lab.node import wait_for
from lab.topologies import three_paths
from lab.trial import SAMPLE_EVERY, BaseTrial, Traces

PATHS = range(len(three_paths.ROUTERS))


@dataclass(frozen=True)
class Reading:
    time: float  # on the monotonic clock
    weights: list[float]  # as A's monitor has set them
    shares: list[float]  # of A's flows, with silent paths left out
    weights_back: list[float]  # B's
    reports: list[dict[str, Any]]  # of A's monitor
    received: int  # bytes of TCP


class MultipathTrial(BaseTrial):
    """Set the gateways' variables and shape the paths, then `start` and `watch`."""

    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        three_paths.build(network)
        self.gateways = self.a, self.b = tuple(three_paths.gateways(network, driver))
        self.readings: list[Reading] = []
        for path in PATHS:
            self.shape(path, delay=0.001)  # so that no later change has to replace the bridge

    def shape(self, path: int, one_way: bool = False, **changes: float) -> None:
        """One way is from A to B."""
        self.network.shape(three_paths.ROUTERS[path], "gateway_b", one_way, **changes)

    def start(self, streams: int = 24, tickers: int = 24, tcp: str = "cubic") -> None:
        """Starts both gateways, and that many TCP and UDP flows."""
        start_all(self.a, self.b)
        cleanup = self.network.cleanup
        self.handlers, self._back = (cleanup.enter_context(g.handlers()) for g in self.gateways)
        wait_for(lambda: self.a.report() and self.b.report(), "the monitors")
        ends = self.network["host_a"], self.network["host_b"], three_paths.HOST_B
        self.streams, self.tickers = Streams(*ends, streams, tcp), Tickers(*ends, tickers)
        cleanup.enter_context(self.streams)
        cleanup.enter_context(self.tickers)

    def watch(
        self, seconds: float, until: Callable[[Reading], bool] | None = None
    ) -> list[Reading]:
        first, end = len(self.readings), time.monotonic() + seconds
        while True:
            self.readings.append(self._read())
            if time.monotonic() >= end or (until and until(self.readings[-1])):
                return self.readings[first:]
            time.sleep(SAMPLE_EVERY)

    def _read(self) -> Reading:
        def numbers(text: str) -> list[float]:
            return [float(word) for word in text.split()]

        report = self.a.report()
        return Reading(
            time=time.monotonic(),
            weights=numbers(self.handlers.read("split.weights")),
            shares=numbers(self.handlers.read("split.shares")),
            weights_back=numbers(self._back.read("split.weights")),
            reports=[report[f"path{path}/sampler"] for path in PATHS],
            received=self.streams.received,
        )

    def traces(self) -> Traces:
        start = self.readings[0].time

        def by_path(value: Callable[[Reading, int], float]) -> dict[str, list[tuple[float, float]]]:
            return {
                f"path {path}": [(round(r.time - start, 3), value(r, path)) for r in self.readings]
                for path in PATHS
            }

        stretches = zip(self.readings, self.readings[5:], strict=False)
        return {
            "lost or late, %": by_path(
                lambda r, p: (
                    100
                    * (r.reports[p]["lost"] + r.reports[p]["late"])
                    / max(1, r.reports[p]["probes"])
                )
            ),
            "weight, %": by_path(lambda r, p: 100 * r.weights[p] / sum(r.weights)),
            "goodput, Mbit/s": {
                "TCP": [(round(b.time - start, 3), goodput([a, b])) for a, b in stretches]
            },
        }


def goodput(readings: list[Reading]) -> float:
    """In Mbit/s."""
    return (readings[-1].received - readings[0].received) * 8 / duration(readings) / 1e6


def duration(readings: list[Reading]) -> float:
    return readings[-1].time - readings[0].time
