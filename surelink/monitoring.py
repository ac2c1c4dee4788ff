"""The monitor that `surelink run` keeps going beside a gateway, and its reports."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from surelink import graph, process
from surelink.config import Config

SETTINGS, REPORT = "settings.json", "report.json"  # in the gateway's folder
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # seconds before a restart
STALE_AFTER = 5.0


class Supervisor:
    """The monitor may die at any time: traffic flows on under its last decisions."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._folder = folder
        self._child: subprocess.Popen[bytes] | None = None
        self._started = self._pause = 0.0
        self._wanted = config.monitor and any(peer.probe_share for peer in config.peers)
        for name in (SETTINGS, REPORT):
            (folder / name).unlink(missing_ok=True)
        if self._wanted:
            settings = {graph.peer_name(peer): asdict(peer.monitor) for peer in config.peers}
            (folder / SETTINGS).write_text(json.dumps(settings, indent=1))

    def tend(self) -> float:
        """Starts the monitor if that is due. Returns the seconds until it wants another call."""
        now = time.monotonic()
        if self._child and self._child.poll() is not None:
            lasted = now - self._started > LONGEST_PAUSE
            self._pause = (
                FIRST_PAUSE if lasted else min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
            )
            process.say(
                f"the monitor {process.fate(self._child)}; it restarts in {self._pause:g} s"
            )
            self._child, self._started = None, now + self._pause
        if self._child or not self._wanted:
            return 3600
        if now < self._started:
            return self._started - now
        try:
            self._child, self._started = self._spawn(), now
        except OSError as error:
            process.say(f"cannot start the monitor: {error.strerror}")
            self._started = now + LONGEST_PAUSE
        return LONGEST_PAUSE

    def _spawn(self) -> "subprocess.Popen[bytes]":
        command = ["monitor", "./control", "--settings", SETTINGS, "--report", REPORT]
        paths = filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))
        return subprocess.Popen(
            [sys.executable, "-m", "surelink", *command],
            cwd=self._folder,
            env={**os.environ, "PYTHONPATH": ":".join(paths), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=process.die_with_parent(),
        )

    def stop(self) -> None:
        if self._child:
            process.stop(self._child)


def read_report(folder: Path) -> dict[str, dict[str, Any]]:
    """By sampler; empty unless a monitor is at work."""
    try:
        fresh = abs(time.time() - (folder / REPORT).stat().st_mtime) < STALE_AFTER
        return dict(json.loads((folder / REPORT).read_text())) if fresh else {}
    except (OSError, ValueError):
        return {}


def is_overdue(folder: Path) -> bool:
    """Whether `surelink run` has had time to start a monitor, and there is no report."""
    try:
        age = time.time() - (folder / SETTINGS).stat().st_mtime
    except OSError:
        return False
    return age > STALE_AFTER and not read_report(folder)
