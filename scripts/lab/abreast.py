"""Several testbeds at once, for measurements that are long but leave the machine mostly idle."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from lab.bench import meters
from lab.network import Network
from lab.trial import AnyTrial, BaseTrial, Figures, Traces

Key = TypeVar("Key")
Result = TypeVar("Result")


class Abreast(BaseTrial):
    """Make trials with `another` and start their gateways; then measure them `together`."""

    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        self._settings = driver, time_scale
        self.lines: Traces = {}
        self.load: Figures = {}  # shows whether the trials were in each other's way

    def another(self, kind: Callable[[Network, str, float], AnyTrial]) -> AnyTrial:
        network = self.network.cleanup.enter_context(Network(own=self.network.own))
        network.gateways = self.network.gateways
        return kind(network, *self._settings)

    def together(self, jobs: Mapping[Key, Callable[[], Result]]) -> dict[Key, Result]:
        """Each job has a thread, with which any process that it starts will end."""
        start, idle = time.monotonic(), meters.idle_seconds()
        with ThreadPool(len(jobs)) as pool:  # unlike an executor, it does not hold up Ctrl-C
            results = pool.map(lambda job: job(), jobs.values(), chunksize=1)
        busy = 1 - (meters.idle_seconds() - idle) / (time.monotonic() - start)
        self.load = {"the machine was busy, %": 100 * busy}
        return dict(zip(jobs, results, strict=True))

    def traces(self) -> Traces:
        return self.lines
