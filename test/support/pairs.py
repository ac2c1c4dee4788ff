"""Two keyed ends of a path in one graph, and traffic for their LANs."""

import random

from lab.capture import Frame, read_pcap
from support.graphs import PUBLIC, frames, ip_packet


def pair(script, extra="REKEY 2s", extra_b=None, link="Null"):
    """Sites a and b read X.pcap, and write X-wan.pcap and X-lan.pcap. `link` follows the first."""
    ends = (
        f"""{x} :: SurelinkPath(RATE 4Mbps, SLOT 1ms, LEAD 2ms, PEER "{PUBLIC[y]}",
                                ENDPOINT 192.0.2.{3 - n}:4500, KEYLOG {x}.log, {arguments});
            FromDump({x}.pcap, TIMING true) -> [0]{x}[0]
              -> UDPIPEncap(192.0.2.{n}, 4500, 192.0.2.{3 - n}, 4500, CHECKSUM false)
              -> ToDump({x}-wan.pcap, ENCAP IP, SNAPLEN 0, NANO true)
              -> {link.format(x=x)} -> Strip(28) -> {y}_keys;
            {x}_keys -> [1]{x}[1] -> ToDump({x}-lan.pcap, ENCAP IP, SNAPLEN 0);
        """
        for n, x, y, arguments in ((1, "a", "b", extra), (2, "b", "a", extra_b or extra))
    )
    keys = "a_keys :: SurelinkKeys(a.key); b_keys :: SurelinkKeys(b.key);"
    return keys + "".join(ends) + f"DriverManager({script}, stop)"


def observed(path):
    """All that is not ciphertext. SPIs are random, so they are numbered as they appear."""
    spis, seen = {bytes(4): 0}, []
    for frame in read_pcap(path):
        spi = spis.setdefault(frame.data[28:32], len(spis))
        seen.append(
            (frame.time, frame.size, frame.data[:28], spi, frame.data[32 : 44 if spi else 36])
        )
    return seen


def lan_traffic(kind, seed):
    rng = random.Random(seed)
    if kind == "idle":
        return []
    if kind == "flooded":
        sizes = (rng.choice((40, 1500, 9000)) for _ in range(7000))
        return frames([ip_packet(s, ecn=i % 4, port=i) for i, s in enumerate(sizes)], gap=0.001)
    times = sorted(rng.randrange(14) / 2 + rng.random() / 50 for _ in range(300))
    packets = (ip_packet(rng.randint(40, 3000), version=rng.choice((4, 6))) for _ in times)
    return [Frame(1 + at, packet, len(packet)) for at, packet in zip(times, packets, strict=True)]
