"""The tunnels that are compared, each between the gateways of the two_sites topology."""

import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lab import other_vpns
from lab.bench import meters
from lab.gateway import Gateway, start_all
from lab.network import Network
from lab.node import wait_for
from surelink import drivers, keys, process

HOST_A, HOST_B = "10.1.0.2", "10.2.0.2"
WAN = {"gateway_a": "192.0.2.2", "gateway_b": "198.51.100.2"}
CELL = 1460
RAMP = 8.0  # seconds that congestion control may take to reach a rate

Children = list["subprocess.Popen[str]"]


def _ends() -> Iterator[tuple[str, int, str, int]]:
    """Each gateway and its site's number, and the far one's address and number."""
    yield "gateway_a", 1, WAN["gateway_b"], 2
    yield "gateway_b", 2, WAN["gateway_a"], 1


class Tunnel:
    name: str

    def __init__(self, network: Network) -> None:
        self.network = network
        self.pids: list[list[int]] = []  # at each gateway, while it runs

    def _start(self) -> Children:
        raise NotImplementedError

    def _clean_up(self) -> None:
        for host in ("host_a", "host_b"):  # of the path MTUs that they have learned
            self.network[host].sysctl("net.ipv4.route.flush", 1)

    @contextmanager
    def running(self) -> Iterator[None]:
        children = self._start()
        try:
            ping = ("ping", "-c", 1, "-W", 0.2, HOST_B)
            host = self.network["host_a"]
            wait_for(lambda: host.run(*ping, check=False).returncode == 0, self.name, 30)
            self.pids = [meters.family(child.pid) for child in children]
            yield
        finally:
            for child in children:
                process.stop(child)
            self._clean_up()


class Surelink(Tunnel):
    """`surelink run`, with congestion control, probes and the monitor, as by default."""

    def __init__(
        self, network: Network, pair: tuple[Gateway, Gateway], driver: str, timing: str
    ) -> None:
        super().__init__(network)
        self.name = f"Surelink {timing}, {driver}"
        self.gateways, self.driver, self.timing = pair, driver, timing
        self.rates = (10**8, 10**8)  # from A, and from B

    def _start(self) -> Children:
        for gateway, rate in zip(self.gateways, self.rates, strict=True):
            gateway.driver = self.driver
            gateway.interface["Timing"] = self.timing
            gateway.peers[0] |= {"Rate": f"{rate}bps", "PacketSize": CELL, "Congestion": None}
        start_all(*self.gateways)
        for gateway in self.gateways:  # whose start takes a second of CPU time
            wait_for(gateway.report, "the monitor", 30)
        self._await_rates()
        return [gateway.process for gateway in self.gateways if gateway.process]

    def _clean_up(self) -> None:
        for gateway in self.gateways:
            gateway.command("unblock")
        super()._clean_up()

    def _await_rates(self) -> None:
        end = time.monotonic() + RAMP
        for gateway, rate in zip(self.gateways, self.rates, strict=True):
            while time.monotonic() < end:
                (current,) = gateway.read("SlotScheduler", "current_rate")
                if int(current.removesuffix("bps")) >= 0.98 * rate:
                    break
                time.sleep(0.1)

    def wire_bytes(self, end: int) -> float:
        """That this gateway has sent, with IP and UDP headers."""
        return float(self.gateways[end].read("SurelinkSocket", "sent_bytes")[0])


class WireGuard(Tunnel):
    name = "wireguard-go" if other_vpns.wireguard_is_newest() else "a packaged wireguard-go"

    def _start(self) -> Children:
        private, children = {1: keys.generate(), 2: keys.generate()}, []
        for node, own, far_address, far in _ends():
            child, device = other_vpns.start_wireguard(
                *(self.network[node], private[own], keys.public_key(private[far]), f"10.9.0.{own}"),
                *("allowed_ip=10.0.0.0/8", f"endpoint={far_address}:{other_vpns.WIREGUARD_PORT}"),
            )
            self.network[node].ip(f"route add 10.{far}.0.0/24 dev {device}")
            children.append(child)
        return children


class OpenVpn(Tunnel):
    name = "OpenVPN"

    def _start(self) -> Children:
        ends = {
            self.network[node]: (
                f"--ifconfig 10.9.0.{own} 10.9.0.{far} --route 10.{far}.0.0 255.255.255.0 "
                "--cipher AES-256-GCM --data-ciphers AES-256-GCM --fast-io "
                "--sndbuf 4000000 --rcvbuf 4000000 --txqueuelen 1000 "
                + (f"--tls-client --remote {address}" if own == 2 else "--tls-server --dh none")
            ).split()
            for node, own, address, far in _ends()
        }
        return other_vpns.start_openvpn(self.network.folder, ends)


class ClickIpsec(Tunnel):
    """Click's stock elements, with AES-128-CBC and HMAC-SHA-1. Their packets travel in UDP."""

    name = "Click's IPsec"
    GRAPH = """
        tun :: KernelTun(10.9.0.{own}/24, DEVNAME ipsec0, MTU 1380);
        table :: RadixIPsecLookup(10.8.0.{own}/32 0, 10.{own}.0.0/24 2,
            10.{far}.0.0/24 10.8.0.{far} 1 4000 {keys} 1 64);
        tun -> Classifier(0/40%f0) -> CheckIPHeader -> table[2] -> tun;
        table[1] -> IPsecESPEncap -> IPsecAuthHMACSHA1(0) -> IPsecAES(1) -> IPsecEncap(50)
            -> Socket(UDP, {address}, 4600, CLIENT true);
        Socket(UDP, 0.0.0.0, 4600, RCVBUF 4000000) -> CheckIPHeader -> table;
        table[0] -> StripIPHeader -> IPsecAES(0) -> IPsecAuthHMACSHA1(1) -> IPsecESPUnencap
            -> CheckIPHeader -> table;
    """

    def _start(self) -> Children:
        shared, children = f"{secrets.token_hex(8)} {secrets.token_hex(8)}", []
        for name, own, address, far in _ends():
            node = self.network[name]
            graph = self.GRAPH.format(own=own, far=far, address=address, keys=shared)
            click = drivers.find("click").executable
            children.append(node.spawn(click, "-e", graph, **other_vpns.QUIET))
            route = ("ip", "route", "add", f"10.{far}.0.0/24", "dev", "ipsec0")
            wait_for(lambda: node.run(*route, check=False).returncode == 0, self.name)  # noqa: B023
        return children


def _click_has_ipsec() -> bool:
    driver = drivers.find()
    command = [str(driver.executable), "-q", "-e", "Idle -> IPsecAES(1) -> Discard"]
    return driver.name == "click" and subprocess.run(command, capture_output=True).returncode == 0


def rivals(network: Network) -> list[Tunnel]:
    """Those that are installed."""
    found = (
        (WireGuard, other_vpns.wireguard_program()),
        (OpenVpn, shutil.which("openvpn")),
        (ClickIpsec, _click_has_ipsec()),
    )
    return [kind(network) for kind, installed in found if installed]
