"""The monitor that `surelink run` keeps going beside a gateway."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from surelink.config import Config, graph
from surelink.gateway import health
from surelink.gateway.helper import Helper
from surelink.status.monitor_report import REPORT, SETTINGS

_BESIDE_KEYS = ("*.key", "*.psk", "*.conf")  # probably other gateways'


class Supervisor(Helper):
    """The monitor may die at any time: traffic flows on under its last decisions."""

    def __init__(self, config: Config, folder: Path) -> None:
        wanted = config.monitor and any(peer.probe_share for peer in config.peers)
        command = ["surelink", "monitor", "./control", "--report", REPORT]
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
            hidden=lambda: _secrets(config, folder),
        )
        for name in (SETTINGS, REPORT):
            (folder / name).unlink(missing_ok=True)
        if wanted:
            settings = {graph.peer_name(peer): asdict(peer.monitor) for peer in config.peers}
            (folder / SETTINGS).write_text(json.dumps(settings, indent=1))


def _secrets(config: Config, folder: Path) -> Iterator[Path]:
    shared = (peer.preshared_key_file for peer in config.peers)
    named = {folder / f for f in (config.private_key_file, config.key_log_file, *shared) if f}
    named |= {config.file.absolute()} if config.file else set()
    yield from named
    for place in {file.parent for file in named}:
        yield from (file for pattern in _BESIDE_KEYS for file in place.glob(pattern))
    yield folder / "inline-private.key"  # which a reload may bring
    yield from (other for other in folder.parent.iterdir() if other != folder)
