"""OpenVPN and wireguard-go between the laptop and the hub, with our inner addresses."""

import shutil
import subprocess
from collections.abc import Callable

from lab import other_vpns
from lab.network import Network
from lab.node import wait_for
from lab.topologies.two_networks import HUB, LAPTOP
from surelink import keys


def _await_tunnel(network: Network) -> None:
    ping = ("ping", "-c", 1, "-W", 0.3, "10.2.0.2")
    wait_for(lambda: network["laptop"].run(*ping, check=False).returncode == 0, "the tunnel", 30)


def openvpn(network: Network, *options: str) -> "subprocess.Popen[str]":
    """With its usual `keepalive 10 60`. Returns the laptop's process."""
    roles = {
        "hub": "--server 10.9.0.0 255.255.255.0 --topology subnet --dh none --keepalive 10 60",
        "laptop": f"--client --remote {HUB} --nobind --route 10.2.0.0 255.255.255.0 --persist-tun",
    }
    ends = {network[end]: [*role.split(), *options] for end, role in roles.items()}
    _, client = other_vpns.start_openvpn(network.folder, ends)
    _await_tunnel(network)
    return client


def wireguard(network: Network) -> None:
    hub, laptop = keys.generate(), keys.generate()
    other_vpns.start_wireguard(
        network["hub"], hub, keys.public_key(laptop), "10.9.0.1", f"allowed_ip={LAPTOP}/32"
    )
    _, device = other_vpns.start_wireguard(
        *(network["laptop"], laptop, keys.public_key(hub), LAPTOP),
        *("allowed_ip=10.0.0.0/8", f"endpoint={HUB}:{other_vpns.WIREGUARD_PORT}"),
    )
    network["laptop"].ip(f"route add 10.2.0.0/24 dev {device}")
    _await_tunnel(network)


def installed() -> dict[str, Callable[[Network], object]]:
    found: dict[str, Callable[[Network], object]] = {}
    if shutil.which("openvpn"):
        found["OpenVPN"] = openvpn
    if other_vpns.wireguard_program():
        found["wireguard-go"] = wireguard
    return found
