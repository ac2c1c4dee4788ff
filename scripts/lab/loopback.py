"""Two keyed gateways on the loopback address, without privileges. Their LANs are pcap files."""

from __future__ import annotations

import select
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.capture import Frame, read_pcap, write_pcap
from lab.gateway import CONFIGS
from lab.node import LabError, wait_for
from ppm.handlers import ControlSocket, RouterError
from surelink import keys, process
from surelink.drivers import Driver

LOOPBACK = "127.0.0.1"
UDP_HEADERS = 28


def udp_packet(payload: bytes, time: float) -> Frame:
    """From a host at site A to one at site B."""
    size = UDP_HEADERS + len(payload)
    addresses = socket.inet_aton("10.1.0.2") + socket.inet_aton("10.2.0.2")
    header = struct.pack("!BBHIBBH", 0x45, 0, size, 0, 64, socket.IPPROTO_UDP, 0) + addresses
    checksum = -sum(struct.unpack("!10H", header)) % 0xFFFF
    udp = struct.pack("!HHHH", 9, 9, 8 + len(payload), 0)
    return Frame(time, header[:10] + struct.pack("!H", checksum) + addresses + udp + payload, size)


@contextmanager
def router(driver: Driver, folder: Path, name: str, *arguments: object) -> Iterator[ControlSocket]:
    """Runs a graph in `folder` for the length of a `with` statement."""
    command = [str(word) for word in (driver.executable, "-R", "-u", f"{name}.sock", *arguments)]
    child = subprocess.Popen(
        command, cwd=folder, env=driver.environment, preexec_fn=process.die_with_parent()
    )

    def connect() -> ControlSocket | None:
        if child.poll() is not None:
            raise LabError(f"the graph {name} did not start")
        try:
            return ControlSocket(folder / f"{name}.sock")
        except RouterError:
            return None

    try:
        with wait_for(connect, f"the graph {name}") as handlers:
            yield handlers
    finally:
        process.stop(child)


class Wan:
    """A UDP relay that both gateways take for their peer, and that notes what passes."""

    def __init__(self) -> None:
        self.from_a: list[Frame] = []
        self.ports: list[int] = []  # A's and B's, once they are known
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        self._socket.bind((LOOPBACK, 0))
        self.endpoint = f"{LOOPBACK}:{self._socket.getsockname()[1]}"
        self._open = True
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        self._thread.join()
        self._socket.close()

    def _relay(self) -> None:
        while self._open:
            if select.select([self._socket], [], [], 0.05)[0]:
                datagram, (_, port) = self._socket.recvfrom(65535)
                if len(self.ports) == 2 and port in self.ports:
                    self._socket.sendto(datagram, (LOOPBACK, sum(self.ports) - port))
                    if port == self.ports[0]:
                        self.from_a.append(Frame(time.time(), b"", len(datagram) + UDP_HEADERS))


def carry(
    driver: Driver, folder: Path, packets: list[Frame], idle: float
) -> tuple[list[Frame], list[Frame]]:
    """Sends the packets from A to B at their own pace, with `idle` seconds before and after.

    Returns what arrived, and the times and sizes of what A put on the WAN meanwhile.
    """
    private = {site: keys.generate() for site in "ab"}
    write_pcap(folder / "a.pcap", packets)
    write_pcap(folder / "b.pcap", [])
    with ExitStack() as stack:
        wan = Wan()
        stack.callback(wan.close)
        gateways = []
        for site, other in ("ab", "ba"):
            (folder / f"{site}.key").write_text(keys.encode(private[site]))
            arguments = (
                *(CONFIGS / "replay-gateway.click", f"KEY={site}.key", "PORT=0"),
                *(
                    f"PEER={keys.encode(keys.public_key(private[other]))}",
                    f"ENDPOINT={wan.endpoint}",
                ),
                *(f"IN={site}.pcap", f"OUT={site}-received.pcap"),
            )
            gateways.append(stack.enter_context(router(driver, folder, site, *arguments)))
        wan.ports = [int(gateway.read("socket.port")) for gateway in gateways]
        wait_for(lambda: all(g.read("path/esp.state") == "up" for g in gateways), "the handshake")
        time.sleep(0.2)  # for the rest of a second handshake, where both ends began one
        for setting in (
            "delay",
            "interval",
        ):  # nothing is sent again, so a busy machine must not drop
            gateways[0].write(f"path/queue.{setting}", "10s")
        first = len(wan.from_a)
        time.sleep(idle)
        gateways[0].write("lan.active", "true")
        wait_for(lambda: int(gateways[0].read("lan.count")) >= len(packets), "the replay", 120)
        wait_for(lambda: gateways[0].read("path/queue.length") == "0", "the queue")
        time.sleep(idle)
        on_wan = wan.from_a[first:]
    return read_pcap(folder / "b-received.pcap"), on_wan
