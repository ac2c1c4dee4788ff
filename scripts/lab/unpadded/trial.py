"""Two sites that are joined in turn by plain IP, by ESP, and by ESP with probes and hashing."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from lab.gateway import SURELINK, GraphGateway, start_all
from lab.network import Network
from lab.node import wait_for
from lab.topologies import two_sites
from lab.trial import BaseTrial, Traces
from surelink import process
from surelink.status import monitor_report

HOST_A, HOST_B = "10.1.0.2", "10.2.0.2"
MTU = 1400  # of the LANs, as in the paper, so that a sealed packet fits the WAN
PORT = 4500


@dataclass(frozen=True)
class Tunnel:
    paths: int = 1  # all over the one link; with none, the kernel forwards in the clear
    probes: bool = False  # at 2%, with a monitor at each end


IP, ESP, PROBING = Tunnel(paths=0), Tunnel(), Tunnel(probes=True)


def graph(tunnel: Tunnel, site: int, peer: str, endpoint: str) -> str:
    """Like configs/unpadded.click, with any number of paths, and with samplers or without."""
    remote = f"10.{3 - site}.0.0/24"
    kind = "SurelinkUnpaddedPath(PROBES 2%," if tunnel.probes else "SurelinkESP(PADDING false,"
    paths = "".join(
        f"""
        path{n} :: {kind} PEER "{peer}", PATH {n}, ENDPOINT {endpoint}:{PORT});
        split[{n}] -> path{n} -> socket;
        keys[{n}] -> [1]path{n}[1] -> [1]route;"""
        for n in range(tunnel.paths)
    )
    return f"""
        require(library surelink.click);
        tun :: SurelinkTun(sl0, ADDRESSES "10.9.0.{site}/24", ROUTES "{remote}", MTU {MTU});
        route :: SurelinkRoute({remote});
        split :: {"ConsistentHashSplit" if tunnel.paths > 1 else "Null"};
        keys :: SurelinkKeys("$KEY");
        socket :: SurelinkSocket({PORT}, TIMING relaxed, LAN_DEVICES sl0);
        tun -> [0]route[1] -> split;
        socket -> keys;
        route[0] -> tun;
        {paths}"""


class UnpaddedTrial(BaseTrial):
    """Set the link's rate, and then measure within `running`."""

    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        two_sites.build(network)
        self.hosts = network["host_a"], network["host_b"]
        self._graphs = {f"gateway_{s}": network.folder / f"{s}.click" for s in "ab"}
        self.gateways = tuple(
            GraphGateway(network, name, str(path), driver) for name, path in self._graphs.items()
        )
        for host, gateway in zip(self.hosts, self.gateways, strict=True):
            host.ip(f"link set dev {gateway.node.name} mtu {MTU}")
        self.drivers: list[int] = []  # the processes of the tunnel that runs, A's first
        self.monitors: list[int] = []

    def link(self, rate: float, queue: int = 200) -> None:
        self.network.shape("router", "gateway_b", rate=rate, queue=queue)

    @contextmanager
    def running(self, tunnel: Tunnel) -> Iterator[None]:
        self.drivers, self.monitors = [], []
        with ExitStack() as stopping:
            if tunnel.paths:
                self._start_gateways(tunnel, stopping)
            else:
                self._route_in_the_clear(stopping)
            if tunnel.probes:
                self._start_monitors(stopping)
            ping = ("ping", "-c", 1, "-W", 0.2, HOST_B)
            wait_for(lambda: self.hosts[0].run(*ping, check=False).returncode == 0, "a ping")
            yield

    def _route_in_the_clear(self, stopping: ExitStack) -> None:
        """Only then does the router know the LANs, so that nothing can go round a tunnel."""
        for site, gateway in enumerate(self.gateways, start=1):
            self.network.route("router", gateway.node.name, lan := f"10.{site}.0.0/24")
            stopping.callback(self.network["router"].ip, f"route del {lan}")

    def _start_gateways(self, tunnel: Tunnel, stopping: ExitStack) -> None:
        for site, (own, far) in enumerate((self.gateways, self.gateways[::-1]), start=1):
            endpoint = self.network.port(far.node.name, "router").ipv4
            self._graphs[own.node.name].write_text(graph(tunnel, site, far.public_key, endpoint))
        start_all(*self.gateways)
        for gateway in self.gateways:
            stopping.callback(gateway.stop)
            self.drivers.append(gateway.driver_pid)

    def _start_monitors(self, stopping: ExitStack) -> None:
        for gateway in self.gateways:
            report = gateway.folder / monitor_report.REPORT
            report.unlink(missing_ok=True)
            monitor = gateway.node.spawn(
                *(*SURELINK, "monitor", gateway.folder / "control", "--report", report),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stopping.callback(process.stop, monitor)
            self.monitors.append(monitor.pid)
        for gateway in self.gateways:  # a monitor's start takes a second of CPU time
            wait_for(gateway.report, f"{gateway.node.name}'s monitor")

    def traces(self) -> Traces:
        return {}
