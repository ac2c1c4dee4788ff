"""Starting one end of OpenVPN or of wireguard-go, for comparisons."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from lab.node import Node, wait_for
from surelink import drivers

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
WIREGUARD_PORT = 51820
_BUILT = drivers.build_folder() / "rivals" / "wireguard"


def wireguard_is_newest() -> bool:
    """Whether `scripts/setup bench` could build it. A distribution's may be far slower."""
    return _BUILT.exists()


def wireguard_program() -> str | None:
    return str(_BUILT) if wireguard_is_newest() else shutil.which("wireguard-go")


def start_wireguard(
    node: Node, private_key: bytes, peer_key: bytes, address: str, *peer_settings: str
) -> tuple["subprocess.Popen[str]", str]:
    """Returns the process and its device."""
    device = f"wg{os.getpid()}{node.name[-1]}"  # its control socket is named after it, host-wide
    control = Path(f"/var/run/wireguard/{device}.sock")
    control.unlink(missing_ok=True)
    child = node.spawn(wireguard_program(), "-f", device, **QUIET)
    wait_for(control.exists, "wireguard-go")
    settings = [
        *("set=1", f"private_key={private_key.hex()}", f"listen_port={WIREGUARD_PORT}"),
        *(f"public_key={peer_key.hex()}", *peer_settings),
    ]
    with socket.socket(socket.AF_UNIX) as client:
        wait_for(lambda: client.connect_ex(str(control)) == 0, "wireguard-go to listen")
        client.sendall(("\n".join(settings) + "\n\n").encode())
        client.recv(100)
    node.ip(f"address add {address}/24 dev {device}", f"link set dev {device} up")
    return child, device


def start_openvpn(folder: Path, ends: dict[Node, list[str]]) -> list["subprocess.Popen[str]"]:
    """Both ends, each with its options. They know each other by their certificates."""
    stems = [folder / f"openvpn-{node.name}" for node in ends]
    prints = []
    for node, stem in zip(ends, stems, strict=True):
        node.run(
            *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes"),
            *("-subj", f"/CN={node.name}", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"),
        )
        shown = node.run(
            "openssl", "x509", "-in", f"{stem}.crt", "-noout", "-fingerprint", "-sha256"
        )
        prints.append(shown.stdout.strip().partition("=")[2])
    return [
        node.spawn(
            *("openvpn", "--dev", "tun", "--disable-dco", "--peer-fingerprint", other),
            *("--cert", f"{stem}.crt", "--key", f"{stem}.key", *options),
            **QUIET,
        )
        for (node, options), stem, other in zip(ends.items(), stems, prints[::-1], strict=True)
    ]
