"""The two_networks topology with `surelink run` at both ends, and its laptop's moves."""

from __future__ import annotations

import subprocess
import time

from lab.gateway import Gateway, start_all
from lab.network import Network
from lab.node import Node
from lab.topologies import two_networks
from lab.topologies.two_networks import ACCESS, HUB, HUB6, LAPTOP
from lab.trial import BaseTrial, Traces


class Console:
    """An `ip` that is already running, so that a change is made when it is asked for."""

    def __init__(self, node: Node) -> None:
        self._child = node.spawn("ip", "-force", "-batch", "-", stdin=subprocess.PIPE)

    def send(self, *commands: str) -> float:
        """Returns the time just before, on the monotonic clock."""
        assert self._child.stdin
        now = time.monotonic()
        print(*commands, sep="\n", file=self._child.stdin, flush=True)
        return now


class MobileTrial(BaseTrial):
    def __init__(self, network: Network, driver: str, time_scale: float = 1) -> None:
        super().__init__(network, time_scale)
        two_networks.build(network)
        self.driver = driver
        self.lines: dict[str, list[tuple[float, float]]] = {}  # for the plot
        self.quantity = "MB"
        self.hub = self._gateway("hub", "10.9.0.1/24, fd00:9::1/64")
        self.laptop = self.add_laptop("laptop", 2)
        self._console = Console(network["laptop"])
        self._on = "wifi"

    def _gateway(self, node: str, address: str) -> Gateway:
        gateway = Gateway(self.network, node, self.driver)
        gateway.interface |= {"Address": address, "Timing": "relaxed"}
        return gateway

    def add_laptop(self, node: str, number: int) -> Gateway:
        own = f"10.9.0.{number}", f"fd00:9::{number}"
        laptop = self._gateway(node, f"{own[0]}/24, {own[1]}/64")
        laptop.peers.append(
            {"PublicKey": self.hub.public_key, "Rate": "10Mbps"}
            | {"AllowedIPs": "10.9.0.1, 10.2.0.0/24, fd00:2::/64"}
            | {"Endpoint": f"{HUB}:4500", "Fallback": f"[{HUB6}]:4500"}
        )
        self.hub.peers.append(
            {"PublicKey": laptop.public_key, "AllowedIPs": ", ".join(own), "Rate": "10Mbps"}
        )
        return laptop

    def delay(self, round_trip: float) -> None:
        """Its neighbours are looked up first, which no real round trip would include."""
        for access in ACCESS:
            for version in (4, 6):
                core = self.network.port("core", access).address(version)
                self.network[access].run("ping", "-c", 1, core)
            self.network.shape("core", access, delay=round_trip / 2)

    def without_monitors(self) -> None:
        for gateway in (self.hub, self.laptop):
            gateway.interface["Monitor"] = False

    def start(self, **keys: object) -> None:
        """With these keys at both ends."""
        for gateway in (self.hub, self.laptop):
            gateway.peers[0] |= keys
        start_all(self.hub, self.laptop)
        self.network["server"].run("ping", "-c", 1, "-w", 10, LAPTOP)

    def leave(self) -> float:
        return self._console.send(f"link set dev {self._on} down")

    def join(self, access: str, version: int = 4) -> float:
        """Returns the time from which its address and route could be used."""
        own, hop = self.network.port("laptop", access), self.network.port(access, "laptop")
        self._on = access
        self.network["laptop"].ip(f"link set dev {access} up")
        address = [f"address replace {own.ipv6}/64 dev {access}"] if version == 6 else []
        return self._console.send(*address, f"route replace default via {hop.address(version)}")

    def traces(self) -> Traces:
        return {self.quantity: self.lines}
