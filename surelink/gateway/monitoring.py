"""The monitor that `surelink run` keeps going beside a gateway, and its reports."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from surelink.config import Config, graph
from surelink.gateway.helper import Helper

SETTINGS, REPORT = "settings.json", "report.json"  # in the gateway's folder
STALE_AFTER = 5.0


class Supervisor(Helper):
    """The monitor may die at any time: traffic flows on under its last decisions."""

    def __init__(self, config: Config, folder: Path) -> None:
        wanted = config.monitor and any(peer.probe_share for peer in config.peers)
        command = ["surelink", "monitor", "./control", "--report", REPORT]
        command += ["--settings", SETTINGS] if wanted else []
        if config.metrics:
            host, port = config.metrics
            command += ["--metrics", f"[{host}]:{port}" if ":" in host else f"{host}:{port}"]
        super().__init__("the monitor", command if wanted or config.metrics else None, folder)
        for name in (SETTINGS, REPORT):
            (folder / name).unlink(missing_ok=True)
        if wanted:
            settings = {graph.peer_name(peer): asdict(peer.monitor) for peer in config.peers}
            (folder / SETTINGS).write_text(json.dumps(settings, indent=1))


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
