"""OpenVPN and wireguard-go between the laptop and the hub, with our inner addresses."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from lab.network import Network
from lab.node import wait_for
from lab.topologies.two_networks import HUB, LAPTOP
from surelink import keys

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _await_tunnel(network: Network) -> None:
    ping = ("ping", "-c", 1, "-W", 0.3, "10.2.0.2")
    wait_for(lambda: network["laptop"].run(*ping, check=False).returncode == 0, "the tunnel", 30)


def openvpn(network: Network, *options: str) -> None:
    """With its usual `keepalive 10 60`."""
    prints = {}
    for end in ("hub", "laptop"):
        stem = network.folder / f"openvpn-{end}"
        network[end].run(
            *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={end}"),
            *("-keyout", f"{stem}.key", "-out", f"{stem}.crt"),
        )
        shown = network[end].run(
            "openssl", "x509", "-in", f"{stem}.crt", "-noout", "-fingerprint", "-sha256"
        )
        prints[end] = shown.stdout.strip().partition("=")[2]
    roles = {
        "hub": "--server 10.9.0.0 255.255.255.0 --topology subnet --dh none --keepalive 10 60",
        "laptop": f"--client --remote {HUB} --nobind --route 10.2.0.0 255.255.255.0 --persist-tun",
    }
    for end, other in (("hub", "laptop"), ("laptop", "hub")):
        stem = network.folder / f"openvpn-{end}"
        network[end].spawn(
            *("openvpn", "--dev", "tun", "--disable-dco", "--peer-fingerprint", prints[other]),
            *("--cert", f"{stem}.crt", "--key", f"{stem}.key", *roles[end].split(), *options),
            **QUIET,
        )
    _await_tunnel(network)


def wireguard(network: Network) -> None:
    private = {end: keys.generate() for end in ("hub", "laptop")}
    for end, other, address, lines in (
        ("hub", "laptop", "10.9.0.1", [f"allowed_ip={LAPTOP}/32"]),
        ("laptop", "hub", LAPTOP, ["allowed_ip=10.0.0.0/8", f"endpoint={HUB}:51820"]),
    ):
        device = f"wg{os.getpid()}{end[0]}"  # its control socket is named after it, host-wide
        network[end].spawn("wireguard-go", "-f", device, **QUIET)
        control = Path(f"/var/run/wireguard/{device}.sock")
        wait_for(control.exists, "wireguard-go")
        settings = [
            *("set=1", f"private_key={private[end].hex()}", "listen_port=51820"),
            *(f"public_key={keys.public_key(private[other]).hex()}", *lines),
        ]
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(control))
            client.sendall(("\n".join(settings) + "\n\n").encode())
            client.recv(100)
        network[end].ip(f"address add {address}/24 dev {device}", f"link set dev {device} up")
    network["laptop"].ip(f"route add 10.2.0.0/24 dev {device}")
    _await_tunnel(network)


def installed() -> dict[str, Callable[[Network], None]]:
    rivals: dict[str, Callable[[Network], None]] = {"OpenVPN": openvpn, "wireguard-go": wireguard}
    return {name: start for name, start in rivals.items() if shutil.which(name.lower())}
