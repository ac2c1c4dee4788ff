"""Netlink sockets: requests in batches, dumps, and the news that something has changed.

Messages are bytes here. Their meaning is in `kernel` and `nft`.
"""

import errno
import socket
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

ROUTE, NETFILTER = 0, 12
REQUEST, ACK, REPLACE, CREATE, DUMP = 0x1, 0x4, 0x100, 0x400, 0x300
HEADER = struct.Struct("IHHII")  # length, type, flags, sequence number, port

_ATTRIBUTE = struct.Struct("HH")
_NOTHING, _ERROR, _DONE = 1, 2, 3
_SOL_NETLINK, _ADD_MEMBERSHIP, _CAP_ACK = 270, 1, 10
_LARGEST_READ = 1 << 16
_AT_ONCE = 100  # requests; the socket's buffer must hold an error for each
_MOST_NEWS_AT_ONCE = 2000  # datagrams
_PATIENCE = 30.0


def message(kind: int, flags: int, body: bytes) -> bytes:
    return HEADER.pack(HEADER.size + len(body), kind, REQUEST | flags, 0, 0) + body


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(4 + len(value), kind) + value + bytes(-len(value) % 4)


def attributes(data: bytes, start: int = 0) -> dict[int, bytes]:
    found, end = {}, len(data)
    while start < end:
        length, kind = _ATTRIBUTE.unpack_from(data, start)
        found[kind & 0x3FFF] = data[start + 4 : start + length]
        start += max(length + 3 & ~3, 4)
    return found


def messages(datagram: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(datagram):
        length, kind, *_ = HEADER.unpack_from(datagram, start)
        if kind not in (_ERROR, _DONE):
            yield datagram[start : start + length]
        start += length + 3 & ~3


def _error_in(datagram: bytes) -> int:
    return -int(struct.unpack_from("i", datagram, HEADER.size)[0])


class Channel:
    def __init__(self, protocol: int) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
        self._socket.setsockopt(_SOL_NETLINK, _CAP_ACK, 1)
        self._socket.settimeout(_PATIENCE)

    def close(self) -> None:
        self._socket.close()

    def ask(self, kind: int, body: bytes, flags: int = DUMP) -> list[bytes]:
        """The answer's datagrams. A change that disturbs a dump is also news, so a caller that
        follows the news will ask again."""
        self._socket.send(message(kind, flags, body))
        answer = []
        while True:
            datagram = self._socket.recv(_LARGEST_READ)
            if HEADER.unpack_from(datagram)[1] == _ERROR:
                raise OSError(number := _error_in(datagram), errno.errorcode.get(number))
            answer.append(datagram)
            if flags != DUMP or datagram[-20:-14] == struct.pack("IH", 20, _DONE):
                return answer

    def change(self, requests: Sequence[bytes]) -> dict[int, int]:
        """Tries each, in order. Returns the error number of each that failed, by its index."""
        errors = {}
        for first in range(0, len(requests), _AT_ONCE):
            batch = enumerate(requests[first : first + _AT_ONCE], start=1 + first)
            numbered = (each[:8] + struct.pack("I", number) + each[12:] for number, each in batch)
            self._socket.send(b"".join(numbered) + message(_NOTHING, ACK, b""))
            while number := HEADER.unpack_from(reply := self._socket.recv(_LARGEST_READ))[3]:
                errors[number - 1] = _error_in(reply)
        return errors


class News:
    """Readable once the kernel has announced something in one of the groups."""

    def __init__(self, protocol: int, groups: Iterable[int]) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
        self._socket.setblocking(False)
        self._socket.bind((0, 0))
        for group in groups:
            self._socket.setsockopt(_SOL_NETLINK, _ADD_MEMBERSHIP, group)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def take(self, about: bytes = b"") -> bool:
        """Whether any news has those bytes in it, or was lost."""
        found = False
        with suppress(BlockingIOError):
            for _ in range(_MOST_NEWS_AT_ONCE):
                try:
                    found |= about in self._socket.recv(_LARGEST_READ)
                except OSError as error:
                    if error.errno != errno.ENOBUFS:
                        raise
                    found = True
        return found
