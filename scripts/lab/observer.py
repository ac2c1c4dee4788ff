"""Someone who has recorded one path of a dispersed tunnel, and has got its session keys."""

import csv
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

LAG = 65  # of the scrambler: out[i] ^ out[i-1] == in[i] ^ in[i-LAG]
SHIM, WITH_SHIM, SHARE_HEADER = 32, 253, 20
REPAIR_HEADER, NEW_SYMBOL = 16, 1


def _payloads(datagrams: Iterable[bytes], key_log: Path) -> Iterator[bytes]:
    rows = csv.reader(key_log.read_text().splitlines())
    keys = {bytes.fromhex(row[3][2:]): bytes.fromhex(row[5][2:]) for row in rows}
    for datagram in datagrams:
        if key := keys.get(datagram[:4]):
            text = AESGCM(key[:32]).decrypt(key[32:] + datagram[8:16], datagram[16:], datagram[:8])
            payload = text[SHIM if text[-1] == WITH_SHIM else 0 : -2 - text[-2]]
            if not payload[0] & 0x80:
                yield payload
            elif payload[0] & 3 == NEW_SYMBOL:
                yield payload[REPAIR_HEADER:]


def shares(datagrams: Iterable[bytes], key_log: Path) -> list[bytes]:
    """Without their headers, from UDP payloads of which none is missing."""
    found, started = [], b""
    for payload in _payloads(datagrams, key_log):
        offset = int.from_bytes(payload[2:4], "big")
        rest = started + payload[4:] if started else payload[4 + offset :]
        while len(rest) >= 4 and rest[0] and len(rest) >= int.from_bytes(rest[2:4], "big"):
            length = int.from_bytes(rest[2:4], "big")
            found.append(rest[SHARE_HEADER:length])
            rest = rest[length:]
        started = rest if rest and rest[0] else b""
    return found


def read_with(known: bytes, share: bytes) -> bytes:
    """The most of it that reads as text, with those 65 bytes put anywhere in it."""
    steps = [0, *(a ^ b for a, b in pairwise(share))]
    best = b""
    for start in range(len(share) - LAG):
        text = bytearray(known[:LAG])
        for place in range(start + LAG, len(share)):
            byte = steps[place] ^ text[-LAG]
            if not 32 <= byte < 127:
                break
            text.append(byte)
        best = max(best, bytes(text[LAG:]), key=len)
    return best
