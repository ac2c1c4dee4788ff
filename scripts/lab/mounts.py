"""A gateway's clickfs, for as long as its network lasts."""

import os
import subprocess

from lab.gateway import SURELINK, GraphGateway
from lab.node import wait_for
from surelink import process


def mount(gateway: GraphGateway) -> tuple[str, str]:
    """Returns the folder, or else why there is none."""
    folder = gateway.network.folder / f"click-{gateway.node.name}"
    folder.mkdir()
    command = (*SURELINK, "mount", gateway.folder / "control", folder)
    child = gateway.node.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    gateway.network.cleanup.callback(process.stop, child)  # before the folders are removed
    wait_for(lambda: os.path.ismount(folder) or child.poll() is not None, "clickfs")
    if child.poll() is None:
        return str(folder), ""
    return "", f"{child.communicate()[1].strip().removeprefix('surelink: ')}; then, "
