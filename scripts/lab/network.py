"""Nodes, the links between them, and their routes."""

from __future__ import annotations

import array
import fcntl
import os
import shutil
import socket
import struct
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from lab.adversary import Adversary, Rule
from lab.node import LabError, Node
from lab.own_code import OwnCode
from lab.wire import Shape, Wire

_SIOCETHTOOL, _ETHTOOL_STXCSUM = 0x8946, 0x17


@dataclass(frozen=True)
class Port:
    """One end of a link. Its device is named after the node at the other end."""

    node: Node
    device: str
    ipv4: str
    ipv6: str

    def address(self, version: int) -> str:
        return self.ipv4 if version == 4 else self.ipv6

    @property
    def prefix(self) -> str:
        return f"{self.ipv4.rpartition('.')[0]}.0/24"

    def finish_checksums(self) -> None:
        """Makes its frames as they would be on a wire. A veth leaves checksums unfinished."""
        setting = array.array("I", (_ETHTOOL_STXCSUM, 0))
        request = struct.pack("16sP16x", self.device.encode(), setting.buffer_info()[0])
        with self.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, _SIOCETHTOOL, request)


class Network:
    """Use it in a `with` statement. `folder` is for keys, logs and sockets, and goes with it.

    Links can be shaped unless it is `direct`, which saves each packet a hop.
    """

    def __init__(self, direct: bool = False, own: OwnCode | None = None) -> None:
        self.own = own or OwnCode()
        self.gateways: list[Any] = []  # each adds itself
        self._adversaries: list[Adversary] = []
        self._direct = direct
        self._backstage: Node | None = None  # holds the middle of every link
        self.wires: dict[tuple[str, str], Wire] = {}
        self.nodes: dict[str, Node] = {}
        self._ports: dict[tuple[str, str], Port] = {}
        self.cleanup = ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))

    def __enter__(self) -> Network:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.cleanup.close()
        for adversary in () if failure else self._adversaries:
            adversary.check()

    def __getitem__(self, name: str) -> Node:
        if name not in self.nodes:
            raise LabError(f"there is no node {name}; there are {', '.join(self.nodes)}")
        return self.nodes[name]

    def port(self, name: str, towards: str) -> Port:
        if (name, towards) not in self._ports:
            raise LabError(f"there is no link from {name} to {towards}")
        return self._ports[name, towards]

    def add(self, *names: str, forwarding: bool = False) -> None:
        for name in names:
            node = self.nodes[name] = Node(name)
            self.cleanup.callback(node.close)
            node.sysctl("net.ipv6.conf.default.accept_dad", 0)
            node.sysctl("net.ipv4.ip_forward", int(forwarding))
            node.sysctl("net.ipv6.conf.all.forwarding", int(forwarding))
            node.ip("link set lo up")

    def link(self, a: str, b: str, ipv4: str, ipv6: str, offload: bool = True) -> None:
        """Joins two nodes, as hosts 1 and 2 of the /24 and /64 that start with `ipv4` and `ipv6`.

        Without `offload`, the link carries single packets, as a wire does. With it, captures and
        queues would see a whole batch as one.
        """
        if self._direct:
            self[a].ip(f"link add name {b} type veth peer name {a} netns {self[b].namespace_path}")
        else:
            if not self._backstage:
                self._backstage = Node("links")
                self.cleanup.callback(self._backstage.close)
                self._backstage.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
            self.wires[a, b] = Wire(self._backstage, len(self.wires), self[a], self[b])
            self.cleanup.callback(self.wires[a, b].close)
        for host, (name, device) in enumerate(((a, b), (b, a)), start=1):
            port = Port(self[name], device, f"{ipv4}.{host}", f"{ipv6}::{host}")
            self._ports[name, device] = port
            port.node.ip(
                f"address add {port.ipv4}/24 dev {device}",
                f"address add {port.ipv6}/64 dev {device}",
                f"link set dev {device} {'' if offload else 'gso_max_segs 1'} up",
            )

    def shape(self, a: str, b: str, one_way: bool = False, **changes: Any) -> None:
        """Changes the named fields of the link's Shape, from `a` to `b` and normally back too."""
        if unknown := set(changes) - set(known := [field.name for field in fields(Shape)]):
            raise LabError(f"a link has no {unknown.pop()}; it has {', '.join(known)}")
        wire, directions = self._wire(a, b, one_way)
        for direction in directions:
            wire.set(direction, replace(wire.shapes[direction], **changes))

    def attack(self, a: str, b: str, rule: Rule | None, one_way: bool = False) -> Adversary:
        """From now on the rule decides on each IP packet there, in a thread of its own. None ends
        that. If it fails, or cannot keep up, the network's `with` statement ends in a LabError."""
        wire, directions = self._wire(a, b, one_way)
        self._adversaries.append(adversary := Adversary(rule or (lambda _: None)))
        for direction in directions:
            wire.watch(direction, adversary if rule else None)
        return adversary

    def _wire(self, a: str, b: str, one_way: bool) -> tuple[Wire, tuple[int, ...]]:
        self.port(a, b)
        if self._direct:
            raise LabError("the links of a direct network cannot be shaped")
        wire, forward = (self.wires[a, b], 0) if (a, b) in self.wires else (self.wires[b, a], 1)
        return wire, (forward,) if one_way else (0, 1)

    def hand_to_click(self, name: str) -> None:
        """The node's kernel leaves its links alone, for FromDevice and ToDevice to use."""
        self[name].sysctl("net.ipv4.ip_forward", 0)
        self[name].sysctl("net.ipv6.conf.all.disable_ipv6", 1)
        for own, neighbour in self._ports:
            if own == name:
                self[name].ip(f"address flush dev {neighbour}")
                self.port(neighbour, name).finish_checksums()

    def route(self, name: str, via: str, *prefixes: str) -> None:
        hop = self.port(via, name)
        self[name].ip(
            *(f"route add {p} via {hop.ipv6 if ':' in p else hop.ipv4}" for p in prefixes)
        )

    def default_route(self, name: str, via: str) -> None:
        self.route(name, via, "0.0.0.0/0", "::/0")


def what_is_missing() -> str | None:
    """Tries what a network of gateways needs, and says what failed."""
    if not shutil.which("ip"):
        return "the ip command is not installed"
    try:
        with Network() as network:
            try:
                network.add("a", "b")
            except OSError as error:
                return f"cannot create and set up a network namespace ({error.strerror})"
            step = "a veth pair and a bridge"
            network.link("a", "b", "192.0.2", "2001:db8")
            step = "a TUN device"
            network["a"].ip("tuntap add mode tun name probe")
    except LabError as error:
        return f"cannot create {step} ({str(error).rpartition('-: ')[2].splitlines()[0]})"
    return None


def become_privileged() -> str | None:
    """Returns what is missing, if anything. Where a user namespace would help, this program is
    first started anew inside one."""
    missing = what_is_missing()
    if missing and os.geteuid() != 0 and shutil.which("unshare") and shutil.which("ip"):
        wrapper = ["unshare", "--user", "--map-root-user", "--net"]
        if os.spawnvp(os.P_WAIT, "sh", ["sh", "-c", '"$@" true 2>/dev/null', "-", *wrapper]) == 0:
            with_loopback = ["sh", "-c", 'ip link set lo up; exec "$@"', "-"]
            os.execvp("unshare", [*wrapper, *with_loopback, *sys.orig_argv])
    return missing
