"""Follows a running gateway's health: logs each change, and keeps it in a file for the metrics."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from surelink import process
from surelink.findings import Health
from surelink.status import report

FILE = Path("health/now.json")  # in the gateway's folder
# In seconds. A hub's many handlers are read less often, to keep within a share of a CPU.
FIRST_AFTER, SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 5.0, 60.0
CPU_SHARE = 0.002


class Watcher:
    """It has a thread of its own, so that a slow answer holds up no repair."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._file = name, folder / FILE
        self._health: Health | None = None
        self._codes: dict[str, Health] = {}
        self._wake = threading.Event()
        self._lock = threading.Lock()
        self._changes = 0  # odd while the gateway is in the middle of one
        self._stopped = False

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._wake.set()

    def look_soon(self) -> None:
        self._wake.set()

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        self._changes += 1
        try:
            yield
        finally:
            self._changes += 1
            self.look_soon()

    def _watch(self) -> None:
        pause = FIRST_AFTER
        while not self._stopped:
            self._wake.wait(pause)
            self._wake.clear()
            changes, began = self._changes, time.thread_time()
            status = report.query(self._name, with_prefixes=False)
            cost = time.thread_time() - began
            pause = min(max(cost / CPU_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
            with self._lock:
                if changes == self._changes and changes % 2 == 0 and not self._stopped:
                    self._publish(status, pause)
            time.sleep(min(cost * 10 + 0.2, SHORTEST_PAUSE))  # however often it is woken

    def _publish(self, status: report.Status, pause: float) -> None:
        worst = {f.code: f for f in sorted(status.findings, key=lambda finding: finding.health)}
        for code, finding in worst.items():
            if self._codes.get(code) != finding.health:
                label = "problem" if finding.health else "note"
                process.say(f"{self._name}: {label} {code}: {finding.message}")
        if cleared := sorted(self._codes.keys() - worst.keys()):
            process.say(f"{self._name}: cleared: {', '.join(cleared)}")
        if status.health != self._health:
            process.say(f"{self._name} is {status.health.name.lower()}")
        self._health, self._codes = status.health, {c: f.health for c, f in worst.items()}
        isolated = status.isolated.drops if status.isolated else {}
        document = {
            "until": time.monotonic() + 3 * pause,
            "health": int(status.health),
            "warnings": {code: health.name.lower() for code, health in self._codes.items()},
            "repairs": status.host.repairs if status.host else {},
            "drops": (status.host.drops if status.host else {}) | isolated,
        }
        with suppress(OSError):  # its folder is there only if somebody wants metrics
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps(document))
            draft.replace(self._file)
