"""Gateways on the nodes of a network: from a .click file, or as an operator would run them."""

from __future__ import annotations

import difflib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.bench import meters
from lab.network import Network
from lab.node import LabError, wait_for
from ppm.handlers import ControlSocket, RouterError
from surelink import keys, process
from surelink.status import monitor_report

CONFIGS = Path(__file__).parents[2] / "configs"
SURELINK = (sys.executable, "-m", "surelink")

Settings = Mapping[str, object]  # a value of None leaves the key out


class Router:
    """A graph that runs on a node, with a key of its own."""

    def __init__(self, network: Network, node: str, driver: str | None = None) -> None:
        network.gateways.append(self)
        self.network, self.node = network, network[node]
        self.driver = driver
        self.folder = network.folder / node
        self.folder.mkdir()
        private = keys.generate()
        (self.folder / "private.key").touch(0o600)
        (self.folder / "private.key").write_text(keys.encode(private))
        self.public_key = keys.encode(keys.public_key(private))
        self.process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        raise NotImplementedError

    @property
    def file(self) -> Path:
        """The one that says what it runs."""
        raise NotImplementedError

    @property
    def control_socket(self) -> Path:
        return next(self.folder.rglob("control"), self.folder / "control")

    def _spawn(self, *command: object, **options: Any) -> None:
        check_own_code(self.network)
        with (self.folder / "log").open("w") as log:
            self.process = self.node.spawn(*command, stdout=log, stderr=log, **options)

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

    def handlers(self) -> ControlSocket:
        def connect() -> ControlSocket | None:
            if self.process and self.process.poll() is not None:
                raise LabError(f"the gateway on {self.node.name} has stopped:\n{self.log}")
            try:
                return next((ControlSocket(path) for path in self.folder.rglob("control")), None)
            except RouterError:
                return None

        return wait_for(connect, f"the gateway on {self.node.name} to start")

    def read(self, kind: str, handler: str) -> list[str]:
        """The handler's value in each element of that class."""
        with self.handlers() as handlers:
            names = [name for name, found in handlers.elements().items() if found == kind]
            return [handlers.read(f"{name}.{handler}") for name in names]

    def report(self) -> dict[str, dict[str, Any]]:
        """The monitor's, by sampler."""
        found = next(self.folder.rglob(monitor_report.REPORT), None)
        return monitor_report.read_report(found.parent) if found else {}

    def wait_until_up(self) -> None:
        wait_for(
            lambda: set(self.read("SurelinkESP", "state")) == {"up"}, f"{self.node.name}'s paths"
        )


class GraphGateway(Router):
    """Runs a .click file, by default from configs/, with `variables` on its command line."""

    def __init__(self, network: Network, node: str, graph: str, driver: str | None = None) -> None:
        super().__init__(network, node, driver)
        self._graphs = [CONFIGS / graph]  # that it has been given
        self.variables: dict[str, object] = {"KEY": "private.key"}
        self.monitor_options: list[str] | None = None  # with a list, `surelink monitor` runs too
        self.driver_options: list[str] = []
        self.mounted = False  # whether `scripts/testbed` mounts its clickfs
        if network.own.graph_for(node) and network.own.policy:
            self.monitor_options = []
        self._monitor: subprocess.Popen[str] | None = None

    @property
    def graph(self) -> Path:
        return self.network.own.graph_for(self.node.name) or self._graphs[-1]

    @graph.setter
    def graph(self, graph: Path) -> None:
        self._graphs.append(graph)

    @property
    def file(self) -> Path:
        return self.graph

    def graph_variables(self) -> set[str]:
        return self.network.own.driver(self.driver).variables_of(self.graph)

    def start(self) -> None:
        own = self.network.own
        driver = own.driver(self.driver)
        # A topology sets those of its own graph, whichever takes that one's place.
        known = self.graph_variables().union(*map(driver.variables_of, self._graphs), ["KEY"])
        for name in self.variables.keys() - known:
            raise no_such_variable(name, known, self.node.name)
        (self.folder / "control").unlink(missing_ok=True)
        self._spawn(
            *(
                driver.executable,
                "-R",
                "-u",
                "control",
                *self.driver_options,
                *own.load(self.graph),
            ),
            *(f"{name}={value}" for name, value in self.variables.items()),
            env=driver.environment,
            cwd=self.folder,
        )
        if self.monitor_options is not None and not self._monitor:
            with (self.folder / "monitor.log").open("w") as log:
                self._monitor = self.node.spawn(
                    *(*SURELINK, "monitor", self.folder / "control", *self.monitor_options),
                    *(("--policy", own.policy) if own.policy else ()),
                    *("--report", self.folder / monitor_report.REPORT),
                    stdout=log,
                    stderr=log,
                )


class Gateway(Router):
    """Runs `surelink run`. `interface` and `peers` are the sections of its .conf file. A peer's
    "paths" are its [Path] sections."""

    def __init__(self, network: Network, node: str, driver: str | None = None) -> None:
        super().__init__(network, node, driver)
        self.conf = self.folder / "sl0.conf"
        self.environment = {
            **os.environ,
            **(network.own.driver(driver).environment if network.own.packages else {}),
            "SURELINK_RUN_DIR": str(self.folder / "run"),
            "SURELINK_STATE_DIR": str(self.folder / "state"),
        }
        self.interface: dict[str, object] = {"PrivateKeyFile": "private.key"}
        self.peers: list[dict[str, Any]] = []

    @property
    def file(self) -> Path:
        return self.conf

    def write_conf(self) -> Path:
        sections = [("Interface", self.interface)]
        policy = {"Policy": self.network.own.policy} if self.network.own.policy else {}
        for peer in self.peers:
            sections.append(("Peer", {**peer, **policy, "paths": None}))
            sections += [("Path", path) for path in peer.get("paths", [])]
        self.conf.write_text(
            "\n".join(
                f"[{name}]\n" + "".join(f"{k} = {v}\n" for k, v in values.items() if v is not None)
                for name, values in sections
            )
        )
        return self.conf

    def command(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Runs `surelink` on the node."""
        return self.node.run(*SURELINK, *arguments, check=False, env=self.environment)

    def start(self) -> None:
        driver = ("--driver", self.driver) if self.driver else ()
        # Another built checkout, for comparing releases. `python -m` looks in its folder first.
        tree = os.environ.get("SURELINK_CHECKOUT")
        self._spawn(*SURELINK, "run", self.write_conf(), *driver, env=self.environment, cwd=tree)

    def wait_until_up(self) -> None:
        super().wait_until_up()
        self.wait_until_running()

    def wait_until_running(self) -> None:
        wait_for(lambda: "is running" in self.log, f"{self.node.name}'s routes")

    @property
    def monitor_pid(self) -> int:
        def find() -> int | None:
            assert self.process
            for child in meters.family(self.process.pid):
                with suppress(OSError):
                    if b"\0monitor\0" in Path(f"/proc/{child}/cmdline").read_bytes():
                        return child
            return None

        return wait_for(find, f"{self.node.name}'s monitor")

    def reload(self) -> str:
        """Writes the .conf file, sends SIGHUP, and returns what is logged until the answer."""
        assert self.process
        self.write_conf()
        known = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: re.search("reloaded|old configuration", self.log[known:]), "the reload")
        return self.log[known:]

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.command("status", "sl0", "--json").stdout))


def no_such_variable(name: str, known: set[str], node: str | None) -> LabError:
    meant = difflib.get_close_matches(name.upper(), known, n=1)
    listed = ", ".join(sorted(known)) or "none"
    advice = f"did you mean {meant[0]}?" if meant else f"there are {listed}"
    return LabError(f"no graph{f' on {node}' if node else ''} has a variable {name}; {advice}")


def set_variable(
    gateways: Iterable[Router], name: str, value: object, node: str | None = None
) -> None:
    """In each graph that has it, of that node or of all."""
    graphs = (gateway for gateway in gateways if isinstance(gateway, GraphGateway))
    chosen = {g: g.graph_variables() for g in graphs if node in (None, g.node.name)}
    if not any(name in known for known in chosen.values()):
        raise no_such_variable(name, set().union(*chosen.values()), node)
    for gateway in (gateway for gateway, known in chosen.items() if name in known):
        gateway.variables[name] = value


def check_own_code(network: Network) -> None:
    """What nothing would run must not seem to have been tried."""
    own, gateways = network.own, network.gateways
    graphs = [gateway.node.name for gateway in gateways if isinstance(gateway, GraphGateway)]
    for node in (node for node in own.graphs if node not in graphs and (node or not graphs)):
        others = f"; {', '.join(graphs)} do" if graphs else ""
        raise LabError(f"--graph: {node or 'what is tried here'} runs no .click file{others}")
    if own.packages and not gateways:
        raise LabError("--package: no gateway runs here")
    if own.policy and all(getattr(g, "monitor_options", []) is None for g in gateways):
        raise LabError(
            "--policy: no gateway has a monitor here; seven_nodes_full and three_paths do"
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


def start_all(*gateways: Router) -> None:
    for gateway in gateways:
        gateway.start()
    for gateway in gateways:
        gateway.wait_until_up()
