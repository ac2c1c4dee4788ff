"""Seeded changes to gateway A's host, while its LAN sends to the far site in IPv4 and IPv6.

Each round attacks one of the two guards, among changes that attack neither. Then it gives the host
its own network back, as a network manager would. The hostile routes and addresses stay.
"""

from __future__ import annotations

import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from lab.capture import Capture
from lab.gateway import site_pair, start_all
from lab.network import Network
from lab.node import wait_for
from lab.topologies import two_sites
from lab.traffic import family_of
from surelink.config.protection import MARKS

SECRET = b"not for the WAN"
FAR_HOSTS = ("10.2.0.2", "fd00:2::2")
RESTART_AFTER = 1.0  # seconds, as the unit has it
SEND_EVERY = 0.002

_VIA = "via 192.0.2.1 dev router onlink", "via 2001:db8:1::1 dev router onlink"
HOST_CHANGES = (
    "ip route flush table main; ip -6 route flush table main",
    "ip route del default; ip -6 route del default",
    f"ip route add 10.2.0.0/25 {_VIA[0]}; ip route add fd00:2::/80 {_VIA[1]}",
    f"ip route add 10.2.0.2/32 {_VIA[0]}; ip route add fd00:2::2/128 {_VIA[1]}",
    f"ip route add 0.0.0.0/1 {_VIA[0]}; ip route add 8000::/1 {_VIA[1]}",
    "ip address add 10.2.0.100/24 dev router; ip address add fd00:2::100/64 dev router",
    "ip address flush dev router",
    "ip link set router down",
    "ip link set host_a down",
    "ip link set sl0 down",
    "ip link set sl0 mtu 1000",
    "ip address flush dev sl0",
    "ip link del sl0",
    f"ip route add default {_VIA[0]} table 7; ip rule add to 10.2.0.0/24 lookup 7 priority 1000",
)
GUARD_CHANGES = {
    "routes": (
        "ip rule flush; ip -6 rule flush",
        "ip rule flush protocol 83; ip -6 rule flush protocol 83",
        "ip rule del priority 100; ip rule del priority 102",
        f"ip route flush table {MARKS}; ip -6 route flush table {MARKS}",
        f"ip route add 10.2.0.0/26 {_VIA[0]} table {MARKS}",
        f"ip route add default {_VIA[0]} table 7; ip rule add lookup 7 priority 1001",
        "ip rule add lookup main priority 50; ip -6 rule add lookup main priority 50",
    ),
    "firewall": (
        "nft flush ruleset",
        "nft flush table inet surelink.sl0",
        "nft insert rule inet surelink.sl0 leave accept",
        "nft flush set inet surelink.sl0 guarded4",
        "nft add element inet surelink.sl0 inside { router }",
    ),
}
_MEND = """
ip rule del priority 50; ip -6 rule del priority 50; ip rule del priority 1000
ip rule del priority 1001
ip rule add lookup main priority 32766; ip -6 rule add lookup main priority 32766
ip link set router up; ip link set host_a up
ip address add 192.0.2.2/24 dev router; ip address add 2001:db8:1::2/64 dev router
ip address add fd00:1::1/64 dev host_a
ip route add 192.0.2.0/24 dev router; ip route add 2001:db8:1::/64 dev router
ip route add 10.1.0.0/24 dev host_a; ip route add fd00:1::/64 dev host_a
ip route add default via 192.0.2.1; ip route add default via 2001:db8:1::1
"""


class Churn:
    def __init__(self, network: Network, driver: str | None, full: bool, seed: int) -> None:
        two_sites.build(network)
        # It answers for the far hosts, so that a packet in the clear has somewhere to go.
        network["router"].ip(*(f"address add {host} dev gateway_a" for host in FAR_HOSTS))
        options = {"Timing": "relaxed", "Monitor": False}
        self.a, self.b = site_pair(network, driver, interface=options, peer={"Rate": "2Mbps"})
        if full:
            self.a.peers[0]["AllowedIPs"] = "0.0.0.0/0, ::/0"
        self.history: list[str] = []
        self._network, self._draw = network, random.Random(seed)
        self._answered = dict.fromkeys(FAR_HOSTS, 0.0)  # when the latest answered packet was sent
        self._stopping, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self) -> Churn:
        """The LAN sends before the gateways start, so it needs guards by then."""
        if not self.a.node.run("ip", "route", "show", "table", "all", "proto", 83).stdout:
            self.a.command("block", self.a.write_conf())
        self._wan = Capture(self._network.port("router", "gateway_a"), snap=128)
        self._cleanup.enter_context(self._wan)
        for host in FAR_HOSTS:
            (thread := threading.Thread(target=self._talk, args=(host,), daemon=True)).start()
            self._cleanup.callback(thread.join)
        self._cleanup.callback(self._stopping.set)
        start_all(self.a, self.b)
        self._await_traffic()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def clear_packets(self) -> int:
        return sum(SECRET in frame.data for frame in self._wan.frames)

    def _talk(self, host: str) -> None:
        with (
            self._network["host_a"].socket(family_of(host), socket.SOCK_DGRAM) as near,
            self._network["host_b"].socket(family_of(host), socket.SOCK_DGRAM) as far,
        ):
            far.bind((host, 0))
            near.setblocking(False)
            far.setblocking(False)
            while not self._stopping.wait(SEND_EVERY):
                with suppress(OSError):
                    near.sendto(SECRET + b"%f" % time.monotonic(), far.getsockname())
                with suppress(OSError):
                    while True:
                        far.sendto(*far.recvfrom(100))
                with suppress(OSError):
                    while True:
                        self._answered[host] = float(near.recv(100)[len(SECRET) :])

    def _await_traffic(self) -> None:
        since = time.monotonic()
        wait_for(lambda: min(self._answered.values()) > since, f"traffic after {self.history[-6:]}")

    def _shell(self, script: str) -> None:
        self.a.node.run("sh", "-c", script, check=False)

    def _kill(self, which: Callable[[], int]) -> None:
        assert self.a.process
        # A driver whose device has just been deleted is ending anyway, and is started again.
        with suppress(LookupError, OSError, subprocess.TimeoutExpired):
            if self.a.process.poll() is None:
                os.kill(which(), signal.SIGKILL)
                self.a.process.wait(1)

    def round(self) -> float:
        """Returns the seconds from its last change until traffic flows both ways."""
        assert self.a.process
        pid, guard = self.a.process.pid, self._draw.choice(sorted(GUARD_CHANGES))
        kills = {"kill the command": lambda: pid, "kill the driver": lambda: self.a.driver_pid}
        changes = [self._draw.choice(GUARD_CHANGES[guard])]
        changes += self._draw.sample((*HOST_CHANGES, *kills), self._draw.randint(0, 4))
        for change in self._draw.sample(changes, len(changes)):
            self.history.append(change)
            if change in kills:
                self._kill(kills[change])
            else:
                self._shell(change)
            time.sleep(self._draw.choice((0, 0.02, 0.3)))
        self._shell(_MEND)
        mended = time.monotonic()
        if self.a.process.poll() is not None:
            time.sleep(RESTART_AFTER)
            self.a.start()
        self._await_traffic()
        back = time.monotonic() - mended
        wait_for(lambda: self.a.status().get("host"), "both guards to be back")
        return back
