"""Gateways on the nodes of a network, run as an operator would run them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab.network import Network
from lab.node import LabError, wait_for
from ppm.handlers import ControlSocket, RouterError
from surelink import keys, process

Settings = Mapping[str, object]  # a value of None leaves the key out


class Gateway:
    """`interface` and `peers` are the sections of its .conf file, which `start` writes."""

    def __init__(self, network: Network, node: str, driver: str | None = None) -> None:
        self.node = network[node]
        self.driver = driver
        self.folder = network.folder / node
        self.folder.mkdir()
        self.conf = self.folder / "sl0.conf"
        self.environment = {**os.environ, "SURELINK_RUN_DIR": str(self.folder / "run")}
        private = keys.generate()
        (self.folder / "private.key").write_text(keys.encode(private))
        self.public_key = keys.encode(keys.public_key(private))
        self.interface: dict[str, object] = {"PrivateKeyFile": "private.key"}
        self.peers: list[dict[str, object]] = []
        self.process: subprocess.Popen[str] | None = None

    def write_conf(self) -> Path:
        sections = [("Interface", self.interface), *(("Peer", peer) for peer in self.peers)]
        self.conf.write_text(
            "\n".join(
                f"[{name}]\n" + "".join(f"{k} = {v}\n" for k, v in values.items() if v is not None)
                for name, values in sections
            )
        )
        return self.conf

    def command(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Runs `surelink` on the node."""
        surelink = (sys.executable, "-m", "surelink")
        return self.node.run(*surelink, *arguments, check=False, env=self.environment)

    def start(self) -> None:
        driver = ("--driver", self.driver) if self.driver else ()
        with (self.folder / "log").open("w") as log:
            self.process = self.node.spawn(
                *(sys.executable, "-m", "surelink", "run", self.write_conf(), *driver),
                env=self.environment,
                stderr=log,
            )

    def stop(self) -> int:
        assert self.process
        return process.stop(self.process)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    @property
    def driver_pid(self) -> int:
        with self.handlers() as handlers:
            return handlers.server_pid()

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.command("status", "sl0", "--json").stdout))

    def handlers(self) -> ControlSocket:
        def connect() -> ControlSocket | None:
            if self.process and self.process.poll() is not None:
                raise LabError(f"the gateway on {self.node.name} has stopped:\n{self.log}")
            try:
                return next(
                    (ControlSocket(path) for path in self.folder.glob("run/*/control")), None
                )
            except RouterError:
                return None

        return wait_for(connect, f"the gateway on {self.node.name} to start")

    def read(self, kind: str, handler: str) -> list[str]:
        """The handler's value in each element of that class."""
        with self.handlers() as handlers:
            names = [name for name, found in handlers.elements().items() if found == kind]
            return [handlers.read(f"{name}.{handler}") for name in names]

    def wait_until_up(self) -> None:
        wait_for(
            lambda: set(self.read("SurelinkESP", "state")) == {"up"}, f"{self.node.name}'s paths"
        )


def site_pair(
    network: Network,
    driver: str | None = None,
    outer_version: int = 4,
    interface: Settings | None = None,
    peer: Settings | None = None,
) -> tuple[Gateway, Gateway]:
    """The two gateways of the two_sites topology, configured but not started."""
    pair = Gateway(network, "gateway_a", driver), Gateway(network, "gateway_b", driver)
    for own, gateway in enumerate(pair, start=1):
        far = 3 - own
        other = pair[far - 1]
        address = network.port(other.node.name, "router").address(outer_version)
        gateway.interface |= {"Address": f"10.9.0.{own}/24, fd00:9::{own}/64", **(interface or {})}
        gateway.peers.append(
            {
                "PublicKey": other.public_key,
                "AllowedIPs": f"10.9.0.{far}/32, 10.{far}.0.0/24, fd00:9::{far}, fd00:{far}::/64",
                "Endpoint": f"{address}:4500" if outer_version == 4 else f"[{address}]:4500",
                "Rate": "10Mbps",
                "Congestion": "off",
                **(peer or {}),
            }
        )
    return pair


def start_all(*gateways: Gateway) -> None:
    for gateway in gateways:
        gateway.start()
    for gateway in gateways:
        gateway.wait_until_up()
