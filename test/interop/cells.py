"""Opens captured ESP packets as RFC 4106 and RFC 9347 describe them, with none of our own code."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lab.capture import Frame

AGGFRAG = 144


@dataclass(frozen=True)
class Cell:
    next_header: int
    subtype: int
    reserved: int
    offset: int  # how much is still to come of a packet that an earlier cell began
    room: int  # for data


def open_cells(frames: Iterable[Frame], key: bytes) -> list[Cell]:
    """`key` ends with the salt. Raises if a packet is anything but ESP in UDP under that key."""
    cipher, salt = AESGCM(key[:-4]), key[-4:]
    cells = []
    for frame in frames:
        esp = frame.udp_payload
        assert esp, "a packet that is not UDP"
        plain = cipher.decrypt(salt + esp[8:16], esp[16:], esp[:8])
        padding, next_header = plain[-2:]
        header = struct.unpack_from("!BBH", plain)
        cells.append(Cell(next_header, *header, room=len(plain) - padding - 2 - 4))
    return cells


def last_fragments(cells: Iterable[Cell]) -> set[int]:
    """The lengths of those fragments that finish a packet."""
    return {cell.offset for cell in cells if 0 < cell.offset <= cell.room}


def first_fragments(cells: Iterable[Cell], length: int) -> set[int]:
    """The lengths of those that begin a packet of that length."""
    return {
        length - cell.offset
        for before, cell in pairwise(cells)
        if cell.offset and 0 < length - cell.offset <= before.room - before.offset
    }
