"""Capturing the IP packets on a link, and pcap files of them."""

from __future__ import annotations

import select
import socket
import struct
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.network import Port
from surelink.selftest.recording import recording

MAX_PACKETS = 1_000_000
_ETH_P_ALL, _ETHERTYPES = 3, (0x0800, 0x86DD)
_SO_RCVBUFFORCE, _SO_TIMESTAMPNS = 33, 35
_RAW_IP, _NANOSECOND_MAGIC = 101, 0xA1B23C4D


@dataclass(frozen=True)
class Frame:
    time: float
    data: bytes  # from the IP header on; perhaps cut short
    size: int
    outgoing: bool = True

    @property
    def udp_payload(self) -> bytes | None:
        header, protocol = (20, self.data[9]) if self.data[0] >> 4 == 4 else (40, self.data[6])
        return self.data[header + 8 :] if protocol == socket.IPPROTO_UDP else None


class Capture:
    """Records in the background, in both directions, for the length of a `with` statement.

    `where` is a port of a lab network, or a device of this thread's own namespace.
    """

    def __init__(self, where: Port | str, snap: int = 65535) -> None:
        self.frames: list[Frame] = []
        self._snap = snap
        make = where.node.socket if isinstance(where, Port) else socket.socket
        self._socket = make(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 256 << 20)
        except PermissionError:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 << 20)
        self._socket.bind((where.device if isinstance(where, Port) else where, _ETH_P_ALL))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._record, daemon=True)

    def __enter__(self) -> Capture:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._socket.close()

    def udp(self, outgoing: bool) -> list[Frame]:
        return [f for f in self.frames if f.outgoing == outgoing and f.udp_payload is not None]

    @property
    def running(self) -> bool:
        """It ends early when it is full, or when its link goes away."""
        return self._thread.is_alive()

    def _record(self) -> None:
        with suppress(OSError):
            self._read_frames()

    def _read_frames(self) -> None:
        buffer = bytearray(self._snap)
        while len(self.frames) < MAX_PACKETS:
            last_round = self._stopping.is_set()
            while select.select([self._socket], [], [], 0)[0] and len(self.frames) < MAX_PACKETS:
                size, control, _, source = self._socket.recvmsg_into([buffer], 64, socket.MSG_TRUNC)
                if source[1] in _ETHERTYPES:
                    seconds, nanoseconds = struct.unpack("ll", control[0][2])
                    data = bytes(buffer[: min(size, self._snap)])
                    outgoing = source[2] == socket.PACKET_OUTGOING
                    self.frames.append(Frame(seconds + nanoseconds / 1e9, data, size, outgoing))
            if last_round:
                return
            self._stopping.wait(0.02)  # waking for each packet would disturb what is measured


def tap(port: Port, folder: Path, wanted: str) -> AbstractContextManager[Path]:
    """Has dumpcap record the headers to a file. `wanted` is a capture filter."""
    path = folder / f"{port.node.name}-{port.device}.pcapng"
    return recording(port.node, port.device, wanted, path)


def write_pcap(path: Path, frames: Iterable[Frame]) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("=IHHiIII", _NANOSECOND_MAGIC, 2, 4, 0, 0, 65535, _RAW_IP))
        for frame in frames:
            seconds, nanoseconds = divmod(round(frame.time * 1e9), 10**9)
            file.write(struct.pack("=IIII", seconds, nanoseconds, len(frame.data), frame.size))
            file.write(frame.data)


def read_pcap(path: Path) -> list[Frame]:
    """For raw-IP files that were written on this machine."""
    data = path.read_bytes()
    unit = 1e9 if struct.unpack_from("=I", data)[0] == _NANOSECOND_MAGIC else 1e6
    frames, offset = [], 24
    while offset + 16 <= len(data):
        seconds, fraction, captured, size = struct.unpack_from("=IIII", data, offset)
        offset += 16 + captured
        frames.append(Frame(seconds + fraction / unit, data[offset - captured : offset], size))
    return frames


def rate_of(frames: list[Frame]) -> float:
    """In bit/s, from the first frame to the last."""
    return sum(frame.size for frame in frames[1:]) * 8 / (frames[-1].time - frames[0].time)
