"""Two sites with several paths between them, in one graph."""

from support.graphs import PUBLIC

PADDED = "SurelinkPath(RATE 2Mbps, SLOT 1ms, LEAD 2ms, CONGESTION {congestion}, MIN_RATE 200kbps, "


def sites(paths=2, padded=True, congestion="delay", link="Null", extra="REKEY 2s", dumps=True):
    """Site X has X_split and the paths X0, X1 and so on. What X sends on path N passes the switch
    XN_link and then `link`. With `dumps`, it reads X.pcap, and writes X-lan.pcap and XN.pcap."""
    head = PADDED.format(congestion=congestion) if padded else "SurelinkUnpaddedPath("
    text = ""
    for x in "ab":
        source = f"FromDump({x}.pcap, TIMING true)" if dumps else "Idle"
        sink = f"ToDump({x}-lan.pcap, ENCAP IP, SNAPLEN 0, NANO true)" if dumps else "Discard"
        text += f"""{x}_keys :: SurelinkKeys({x}.key); {x}_lan :: {sink};
                    {source} -> {x}_split :: ConsistentHashSplit;"""
    for x, y in ("ab", "ba"):
        for n in range(paths):
            dump = f"ToDump({x}{n}.pcap, ENCAP IP, SNAPLEN 0, NANO true)" if dumps else "Null"
            text += f"""
                {x}{n} :: {head} PROBES 2%, PEER "{PUBLIC[y]}", PATH {n},
                    ENDPOINT 192.0.2.1:4500, {extra});
                {x}_split[{n}] -> [0]{x}{n}[0]
                    -> UDPIPEncap(192.0.2.2, 4500, 192.0.2.1, 4500, CHECKSUM false)
                    -> {dump} -> {x}{n}_link :: Switch -> {link.format(name=f"{x}{n}")}
                    -> Strip(28) -> {y}_keys;
                {x}_keys[{n}] -> [1]{x}{n}[1] -> {x}_lan;"""
    return text
