"""Sends IP packets of 64 bytes at a steady rate: ADDRESS PACKETS_A_SECOND SECONDS."""

import socket
import sys
import time

PAYLOAD, BATCH = 36, 64
_UDP_SEGMENT = 103


def main() -> None:
    address, rate, seconds = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, PAYLOAD)
    batch, start, sent = bytes(PAYLOAD * BATCH), time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < seconds:
        if sent > elapsed * rate:
            time.sleep((sent - elapsed * rate) / rate)
        sender.sendto(batch, (address, 9))
        sent = max(sent + BATCH, round((elapsed - 0.005) * rate))  # a long stall is not made up


if __name__ == "__main__":
    main()
