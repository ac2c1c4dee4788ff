"""Sends the datagrams in a pcap file round and round: FILE ADDRESS PACKETS_A_SECOND SECONDS."""

import itertools
import socket
import sys
import time
from pathlib import Path

from lab.capture import read_pcap

BATCH = 32
_UDP_SEGMENT = 103


def main() -> None:
    datagrams = [frame.data for frame in read_pcap(Path(sys.argv[1]))]
    address, rate, seconds = sys.argv[2], float(sys.argv[3]), float(sys.argv[4])
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, len(datagrams[0]))
    starts = range(0, len(datagrams), BATCH)
    batches = itertools.cycle([b"".join(datagrams[at : at + BATCH]) for at in starts])
    start, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < seconds:
        time.sleep(max(sent / rate - elapsed, 0))
        sender.sendto(next(batches), (address, 4500))
        sent += BATCH


if __name__ == "__main__":
    main()
