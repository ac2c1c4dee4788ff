"""Looks at all that a gateway sends on a WAN device, for plaintext and for nonces."""

import csv
import socket
import struct
import threading
from array import array
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy

from lab.capture import Frame
from lab.network import Port
from lab.soak.transfers import MARKER

_ETH_P_ALL, _ARP, _SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS = 3, 0x0806, 33, 263, 6
_INNER = (bytes([10]), bytes([0xFD]))  # how the addresses of the LANs and the tunnel start


def is_plaintext(packet: bytes) -> bool:
    addresses = (12, 16) if packet[0] >> 4 == 4 else (8, 24)
    return MARKER in packet or any(packet.startswith(_INNER, at) for at in addresses)


class Wiretap(threading.Thread):
    def __init__(self, port: Port) -> None:
        super().__init__(daemon=True)
        self.plaintext = self.unseen = 0
        self.ivs: dict[int, array[int]] = defaultdict(lambda: array("Q"))  # by SPI
        self.stopping = threading.Event()
        self._socket = port.node.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        with suppress(PermissionError):
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 256 << 20)
        self._socket.bind((port.device, _ETH_P_ALL))
        self._socket.setblocking(False)

    def run(self) -> None:
        with self._socket:
            while not self.stopping.wait(0.05):
                with suppress(BlockingIOError):
                    while True:
                        packet, (_, protocol, kind, *_) = self._socket.recvfrom(65535)
                        if kind == socket.PACKET_OUTGOING and protocol != _ARP:
                            self.look_at(packet)
            counts = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
            self.unseen = struct.unpack("II", counts)[1]

    def look_at(self, packet: bytes) -> None:
        self.plaintext += is_plaintext(packet)
        datagram = Frame(0, packet, len(packet)).udp_payload or b""
        if len(datagram) >= 16 and any(datagram[:4]):
            spi, _, iv = struct.unpack_from("!IIQ", datagram)
            self.ivs[spi].append(iv)


def repeated_nonces(taps: list[dict[int, "array[int]"]], key_logs: list[Path]) -> int:
    """A nonce is a key's salt and an IV. Cells under an SPI that no log has count as repeats."""
    rows = (row for log in key_logs for row in csv.reader(log.read_text().splitlines()))
    keys = {int(row[3], 16): row[5] for row in rows}
    by_key: dict[str | None, array[int]] = defaultdict(lambda: array("Q"))
    for spi, ivs in (entry for tap in taps for entry in tap.items()):
        by_key[keys.get(spi)].extend(ivs)
    unknown = len(by_key.pop(None, ()))
    return unknown + sum(len(ivs) - len(numpy.unique(ivs)) for ivs in by_key.values())
