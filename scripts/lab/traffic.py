"""Traffic between nodes. All of it is bounded in size or time."""

from __future__ import annotations

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from lab.node import PATIENCE, LabError, Node, wait_for

_ports = count(5201)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def transfer(
    source: Node, sink: Node, address: str, data: bytes, timeout: float = PATIENCE
) -> bytes:
    """Sends `data` over TCP to `address` on `sink`, and returns what arrived."""
    with (
        sink.socket(family_of(address), socket.SOCK_STREAM) as listener,
        source.socket(family_of(address), socket.SOCK_STREAM) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        listener.bind((address, 0))
        listener.listen()
        listener.settimeout(timeout)
        client.settimeout(timeout)
        client.connect(listener.getsockname())
        server, _ = listener.accept()
        server.settimeout(timeout)
        with server, server.makefile("rb") as stream:
            received = pool.submit(stream.read)
            try:
                client.sendall(data)
            finally:
                client.shutdown(socket.SHUT_WR)
            return received.result()


class Ping:
    """Starts at once; `times` waits for the end."""

    def __init__(
        self, source: Node, address: str, count: int, interval: float, size: int = 56
    ) -> None:
        self._child = source.spawn(
            *("ping", "-n", "-c", count, "-i", interval, "-s", size, "-W", 1, address),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def times(self) -> list[float]:
        """The round trips of the pings that were answered, in seconds."""
        output = self._child.communicate()[0]
        return [float(ms) / 1000 for ms in re.findall(r"time=([\d.]+) ms", output)]


def check_tcp(name: str) -> str:
    """The name of a TCP congestion control, if this kernel has it or can load it."""
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, name.encode())
        except OSError:
            known = Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text().split()
            raise LabError(f"cannot use the TCP {name!r}; there are {', '.join(known)}") from None
    return name


class Bulk:
    """TCP flows from iperf3. Starts at once; `goodput` and `retransmissions` wait for the end."""

    def __init__(
        self,
        source: Node,
        sink: Node,
        address: str,
        seconds: int,
        flows: int = 1,
        omit: int = 0,
        tcp: str = "cubic",
    ) -> None:
        port, tcp = next(_ports), check_tcp(tcp)
        self._timeout = seconds + omit + 60
        self._server = sink.spawn(
            "iperf3", "-s", "-1", "-p", port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: sink.run("ss", "-Hltn", f"sport = {port}").stdout, "iperf3 to listen")
        self._client = source.spawn(
            *("iperf3", "-c", address, "-p", port, "-t", seconds, "-O", omit, "-P", flows),
            *("-C", tcp, "--json"),
            stdout=subprocess.PIPE,
        )

    @cached_property
    def report(self) -> dict[str, Any]:
        """All that iperf3 says, as its JSON has it."""
        report: dict[str, Any] = json.loads(self._client.communicate(timeout=self._timeout)[0])
        self._server.terminate()
        if "error" in report:
            raise LabError(f"iperf3: {report['error']}")
        return report

    def goodput(self) -> float:
        """In bit/s, at the receiver, after the omitted seconds."""
        return float(self.report["end"]["sum_received"]["bits_per_second"])

    def retransmissions(self) -> int:
        """Segments that were sent again, after the omitted seconds."""
        return int(self.report["end"]["sum_sent"]["retransmits"])


_FLOOD = """
import socket, sys, time
sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    for port in range(10000, 11000):
        sender.sendto(b"x", (sys.argv[1], port))
"""


def flood(source: Node, address: str, seconds: float) -> subprocess.Popen[str]:
    """Starts sending the smallest UDP packets, in 1000 flows, as fast as one process can."""
    return source.spawn(sys.executable, "-c", _FLOOD, address, seconds)
