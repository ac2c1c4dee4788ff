"""The monitor that `surelink run` keeps going beside a gateway."""

import json
from dataclasses import asdict
from pathlib import Path

from surelink.config import Config, graph
from surelink.gateway import health, secrets
from surelink.gateway.helper import Helper
from surelink.status.monitor_report import REPORT, SETTINGS


class Supervisor(Helper):
    """The monitor may die at any time: traffic flows on under its last decisions."""

    def __init__(self, config: Config, folder: Path) -> None:
        wanted = config.monitor and any(peer.probe_share for peer in config.peers)
        # Not `surelink monitor`, which would keep the code of all other commands in memory.
        command = ["ppm", "monitor", "./control", "--report", REPORT]
        command += ["--settings", SETTINGS] if wanted else []
        if config.metrics:
            host, port = config.metrics
            command += ["--metrics", f"[{host}]:{port}" if ":" in host else f"{host}:{port}"]
            command += ["--health", str(health.FILE)]
            (folder / health.FILE).parent.mkdir(exist_ok=True)
        super().__init__(
            "the monitor",
            command if wanted or config.metrics else None,
            folder,
            hidden=lambda: secrets.files(config, folder),
        )
        for name in (SETTINGS, REPORT):
            (folder / name).unlink(missing_ok=True)
        if wanted:
            settings = {graph.peer_name(peer): asdict(peer.monitor) for peer in config.peers}
            (folder / SETTINGS).write_text(json.dumps(settings, indent=1))
