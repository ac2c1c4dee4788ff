"""A WAN router that signals: python -m lab.covert.router PLAN ADDRESS_OF_B

It relays UDP between the gateways, A's on port 4501 and B's on 4502, and meddles with A's.
"""

import os
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress

from lab.covert.plan import Bits, Plan

PORT_FOR_A, PORT_FOR_B = 4501, 4502
EXTRA_DELAY = 0.0073
WINDOW = 16
DROPPED_PLACES = ((1, 6, 11), (4, 5, 6, 7))  # by bit; rounding makes four of both
NARROW_MTU = 1300
THROTTLED_RATE = 1.5e6
LONGEST_QUEUE = 0.03


class Meddler:
    def __init__(self) -> None:
        self.waiting: deque[tuple[float, bytes, int]] = deque()  # due, datagram, TOS byte
        self._first_of_pair: list[bytes] = []
        self._busy_until = 0.0

    def handle(self, datagram: bytes, bits: Bits, now: float) -> None:
        place = (int.from_bytes(datagram[4:8], "big") - 1) % WINDOW
        if bits.get("drops") and place == 0:
            return
        if "choice of drops" in bits and place in DROPPED_PLACES[bits["choice of drops"]]:
            return
        if bits.get("path MTU") == 0 and len(datagram) + 28 > NARROW_MTU:
            return
        due = now + EXTRA_DELAY * bits.get("delay", 0)
        if bits.get("rate"):
            due = max(now, self._busy_until) + len(datagram) * 8 / THROTTLED_RATE
            if due > now + LONGEST_QUEUE:
                return
            self._busy_until = due
        tos = 46 * bits.get("DSCP", 0) << 2 | 3 * bits.get("ECN", 0)
        self.waiting.extend((due, each, tos) for each in self._in_order(datagram, bits))

    def _in_order(self, datagram: bytes, bits: Bits) -> list[bytes]:
        """Both bits send pairs, so that only the order differs, and not the times."""
        pair, self._first_of_pair = [*self._first_of_pair, datagram], []
        if "order" in bits and len(pair) == 1:
            self._first_of_pair = pair
            return []
        return pair[:: 1 - 2 * bits.get("order", 0)]


def main() -> None:
    plan = Plan.load(sys.argv[1])
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(5))
    to_a, to_b = (socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in "ab")
    to_a.bind(("", PORT_FOR_A))
    to_b.bind(("", PORT_FOR_B))
    a, b = None, (sys.argv[2], 4500)
    meddler = Meddler()
    # Outside the message, the path is narrow, and all else is left alone.
    otherwise = {"path MTU": 0} if "path MTU" in plan.messages else {}
    while (now := time.time()) < plan.end + 0.3:
        while meddler.waiting and meddler.waiting[0][0] <= now:
            _, datagram, tos = meddler.waiting.popleft()
            to_b.sendmsg([datagram], [(socket.IPPROTO_IP, socket.IP_TOS, bytes([tos]))], 0, b)
        wait = meddler.waiting[0][0] - now if meddler.waiting else 0.1
        ready = select.select([to_a, to_b], [], [], wait)[0]
        if to_a in ready:
            datagram, a = to_a.recvfrom(65535)
            meddler.handle(datagram, plan.bits_at(time.time()) or otherwise, time.time())
        if to_b in ready and (datagram := to_b.recv(65535)) and a:
            to_a.sendto(datagram, a)


if __name__ == "__main__":
    main()
