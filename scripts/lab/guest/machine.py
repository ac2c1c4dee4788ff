"""The running guest: a router whose network cards are taps on the nodes of a network."""

from __future__ import annotations

import fcntl
import json
import os
import socket
import struct
from typing import Any

from lab.guest import image
from lab.network import Network, Port
from lab.node import PATIENCE, LabError

_TUNSETIFF, _IFF_TAP, _IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
_TAP_QUEUE = 20_000  # packets; enough that an emulator that is held up for seconds loses none


class Guest:
    """Call `link` for each card, and then `start`. It ends with the network."""

    def __init__(self, network: Network, name: str) -> None:
        self.name = name
        self._network = network
        self._console = network.folder / f"{name}.console"
        self._taps: list[int] = []
        self._setup: list[str] = []
        self._agent, self._far_end = map(network.cleanup.enter_context, socket.socketpair())
        self._agent.settimeout(2 * PATIENCE)
        self._answers = network.cleanup.enter_context(self._agent.makefile())

    def link(self, node: str, ipv4: str, ipv6: str, host: int, default: bool = False) -> Port:
        """Joins the guest to a node, on the /24 and /64 that start with `ipv4` and `ipv6`. The
        guest is `host` there, 1 or 2, and the node is the other. With `default`, the guest's
        default routes go through the node. Returns the node's end, which carries single packets."""
        port = Port(self._network[node], self.name, f"{ipv4}.{3 - host}", f"{ipv6}::{3 - host}")
        with port.node.entered():
            tap = os.open("/dev/net/tun", os.O_RDWR)
        self._network.cleanup.callback(os.close, tap)
        request = struct.pack("16sH22x", port.device.encode(), _IFF_TAP | _IFF_NO_PI)
        fcntl.ioctl(tap, _TUNSETIFF, request)
        port.node.ip(
            f"address add {port.ipv4}/24 dev {port.device}",
            f"address add {port.ipv6}/64 dev {port.device}",
            f"link set dev {port.device} gso_max_segs 1 txqueuelen {_TAP_QUEUE} up",
        )
        card = f"eth{len(self._taps)}"
        self._taps.append(tap)
        self._setup += [
            f"link set dev {card} up",
            f"address add {ipv4}.{host}/24 dev {card}",
            f"address add {ipv6}::{host}/64 dev {card}",
        ]
        if default:
            self._setup += [f"route add default via {hop}" for hop in (port.ipv4, port.ipv6)]
        return port

    def start(self) -> None:
        """Returns when the guest has booted, and its cards have their addresses."""
        # QEMU gets a namespace without links, so the taps are the guest's only way out.
        self._network.add(self.name)
        with self._far_end, self._console.open("w") as console:
            self._network[self.name].spawn(
                *self._command(),
                pass_fds=(self._far_end.fileno(), *self._taps),
                stdout=console,
                stderr=console,
            )
        self._answer()
        self.run("ip", "-batch", "-", script="\n".join(self._setup) + "\n")

    def _command(self) -> list[object]:
        command: list[object] = [
            # Emulation works where there is no KVM. Westmere is the first CPU with AES-NI.
            *(image.QEMU, "-accel", "tcg", "-cpu", "Westmere", "-m", 512, "-no-reboot"),
            *("-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-kernel", image.KERNEL, "-initrd", image.INITRAMFS),
            *("-append", "console=ttyS0 loglevel=5 panic=-1 mitigations=off rdinit=/inside/init"),
            *("-chardev", f"socket,id=agent,fd={self._far_end.fileno()}"),
            *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"),
        ]
        for tap in self._taps:
            command += ["-netdev", f"tap,id=tap{tap},fd={tap}"]
            command += ["-device", f"virtio-net-pci,netdev=tap{tap},romfile="]
        return command

    @property
    def console(self) -> str:
        """What QEMU, the kernel and the agent have complained of."""
        return self._console.read_text(errors="replace")

    def call(self, function: str, **arguments: object) -> Any:
        """Calls one of those that inside/agent.py offers."""
        self._agent.sendall(json.dumps([function, arguments]).encode() + b"\n")
        return self._answer()

    def _answer(self) -> Any:
        try:
            line = self._answers.readline()
        except OSError:
            line = ""
        if not line:
            raise LabError(f"the guest {self.name} does not answer:\n{self.console}")
        answer = json.loads(line)
        if "error" in answer:
            raise LabError(f"{self.name}: {answer['error']}")
        return answer["result"]

    def run(self, *command: object, script: str = "") -> str:
        """Returns the command's output. `script` is its input."""
        return str(self.call("run", command=[str(word) for word in command], script=script))

    def xfrm_errors(self) -> dict[str, int]:
        """Those counters of /proc/net/xfrm_stat that are not zero. Each counts a kind of drop."""
        rows = (line.split() for line in self.run("cat", "/proc/net/xfrm_stat").splitlines())
        return {name: int(count) for name, count in rows if int(count)}
