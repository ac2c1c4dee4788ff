"""Runs a twin in namespaces that have no link to the host's, floods it, and records its cells.

    lan -- gateway -- far

The stand-in peers run on `far`, and the second flood comes from there.
"""

import os
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ppm.handlers import ControlSocket
from surelink import process
from surelink.config import Config
from surelink.drivers import Driver
from surelink.errors import SurelinkError
from surelink.gateway.router import Router
from surelink.host import cpus
from surelink.selftest.node import Node, wait_for
from surelink.selftest.plan import Plan, sleep_until
from surelink.selftest.recording import recording
from surelink.selftest.stand_in import FAR_WAN, NEAR_LAN, NEAR_WAN, Twin

FLOOD = "flood"  # the plan's one channel
FLOODED_PEERS = 16  # the fastest
SETTLE = 4.0  # seconds for the rates to reach their goals
LINK_MTU = 9000


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    capture: Path
    lacks: str  # what strict timing did not get
    crossed: bool  # both floods came out of the tunnel


def run(twin: Twin, driver: Driver, folder: Path, bits: int, bit_seconds: float) -> Outcome:
    with ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        lan, gateway, far = _network(cleanup)
        # The gateway goes first: whatever starts after it keeps off its sender's CPU.
        near_end = _start(cleanup, gateway, twin.gateway, "", driver, folder)
        far_end = _start(cleanup, far, twin.peers[0], twin.further_peers, driver, folder)
        with ControlSocket(far_end) as handlers:
            cpus.yield_to_gateways(handlers.server_pid())
        _await_paths(near_end)

        plan = Plan.draw([FLOOD], bits, bit_seconds, time.time() + SETTLE)
        plan = replace(plan, flood_size=twin.gateway.mtu)
        plan.save(folder / "plan")
        before = {node: _unwanted_datagrams(node) for node in (lan, far)}
        hosts = twin.hosts[:FLOODED_PEERS]
        with recording(gateway, "wan", "udp and outbound", folder / "wan.pcapng") as capture:
            floods = [
                node.spawn(
                    *(sys.executable, "-m", "surelink.selftest.flood", folder / "plan"),
                    *(address for pair in hosts for address in pair[::way]),
                    env=process.python_environment(),
                )
                for node, way in ((lan, 1), (far, -1))
            ]
            sleep_until(plan.end + 0.5)
            wait_for(lambda: all(flood.poll() is not None for flood in floods), "the floods to end")
        if any(flood.returncode for flood in floods):
            raise SurelinkError("a flood has failed; see above")
        crossed = all(_unwanted_datagrams(node) > count for node, count in before.items())
        return Outcome(plan, capture, _read(near_end, "SurelinkSocket", "timing_lacks")[0], crossed)


def _unwanted_datagrams(node: Node) -> int:
    """Nothing listens for the floods."""
    with node.entered():
        lines = Path("/proc/thread-self/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Udp:"))
    return int(values[names.index("NoPorts")])


def _network(cleanup: ExitStack) -> tuple[Node, Node, Node]:
    nodes = []
    for name in ("lan", "gateway", "far"):
        nodes.append(node := Node(name))
        cleanup.callback(node.close)
        node.ip("link set lo up")
    lan, gateway, far = nodes
    gateway.sysctl("net.ipv4.ip_forward", 1)
    for device, other, own, theirs in (
        ("lan", lan, "198.51.100.1", "198.51.100.2"),
        ("wan", far, NEAR_WAN, FAR_WAN),
    ):
        gateway.ip(f"link add name {device} type veth peer name link netns {other.namespace_path}")
        for node, name, address in ((gateway, device, own), (other, "link", theirs)):
            node.ip(
                f"address add {address}/24 dev {name}", f"link set dev {name} mtu {LINK_MTU} up"
            )
    gateway.ip(f"route add {NEAR_LAN} via 198.51.100.2")
    lan.ip(f"route add local {NEAR_LAN} dev lo", "route add default via 198.51.100.1")
    return lan, gateway, far


def _start(
    cleanup: ExitStack, node: Node, config: Config, more: str, driver: Driver, folder: Path
) -> Path:
    """Returns its control socket."""
    (own := folder / node.name).mkdir()
    router = Router(driver, own)
    cleanup.callback(router.stop)
    with node.entered():
        router.start(config, more)
    return own / "control"


def _read(control: Path, kind: str, handler: str) -> list[str]:
    with ControlSocket(control) as handlers:
        names = [name for name, found in handlers.elements().items() if found == kind]
        return [handlers.read(f"{name}.{handler}") for name in names]


def _await_paths(control: Path) -> None:
    wait_for(lambda: set(_read(control, "SurelinkESP", "state")) == {"up"}, "the stand-in peers")
