"""Graphs with each of the release's elements, keywords and compounds, and what can be seen of them.

record.py runs these on the release, and the tests on the tree.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import dropwhile

from lab.capture import read_pcap, write_pcap
from release.history import run
from support.decoders import logged_keys, scapy_open
from support.graphs import PRELUDE, PUBLIC, frames, ip_packet, write_keys


@dataclass(frozen=True)
class Use:
    """A graph in which `@` stands for the element, with all of its arguments."""

    graph: str
    positional: dict[str, str] = field(default_factory=dict)
    keywords: str = ""
    needs_root: bool = False

    def arguments(self, by_name):
        first = [f"{key} {value}" if by_name else value for key, value in self.positional.items()]
        return ", ".join(filter(None, [*first, self.keywords]))


PLAIN = "Idle -> @ -> Discard"
TWO_WAY = "@ -> Discard; Idle -> [1]e[1] -> Discard"
SHAPER = "Idle -> TFCPad(100) -> SlotScheduler(1Mbps) -> "
LIMITED = """@; Idle -> p :: SurelinkPath(RATE 8Mbps, SLOT 1ms, LEAD 2ms) -> Discard;
    Idle -> [1]p[1] -> Discard"""
KEYED = """Idle -> TFCPad -> SlotScheduler(1Mbps) -> f :: CongestionFeedback -> @
    -> SurelinkSocket(TIMING relaxed) -> SurelinkKeys(a.key) -> [1]e[1] -> [1]f[1] -> Discard"""

# By class. After a space comes what tells a second use from the first.
ELEMENTS = {
    "CongestionFeedback": Use(SHAPER + TWO_WAY, {"CONTROLLER": "loss"}, "MIN_RATE 300kbps"),
    "ConsistentHashSplit": Use(PLAIN + "; e[1] -> Discard", {"WEIGHTS": "2 1"}, "KEY_FILE a.key"),
    "DataCap": Use(
        LIMITED,
        {"PATHS": "p", "CAP": "50GB", "FILE": "usage"},
        "DAY 5, REVIEW 30s, MIN_RATE 16kbps",
    ),
    "FlowCompress": Use(PLAIN, {"MODE": "tunnel"}, "FLOWS 100"),
    "FlowExpand": Use(PLAIN),
    "ModeGovernor": Use(
        LIMITED,
        {"PATHS": "p", "BUDGET": "1bps"},
        'MODES "300kbps/256 8Mbps", INTERVAL 200ms, TOKEN_INTERVAL 60s, TOKENS 3, MIN_RATE 300kbps',
    ),
    "PathDisperse": Use(
        "Idle -> TFCQueue -> @;"
        + "".join(f"e[{n}] -> TFCPad(100) -> SlotScheduler(1Mbps) -> Discard;" for n in range(3)),
        {"SCHEME": "scramble"},
        'MIN_PATHS 3, TRUSTED "0 1", KEY_FILE a.key',
    ),
    "PathGather": Use(
        PLAIN, {"SCHEME": "scramble"}, "TIMEOUT 300ms, CAPACITY 2000000, KEY_FILE a.key"
    ),
    "RateTimetable": Use(
        LIMITED, {"PATHS": "p", "TIMES": '"Mon-Fri 08:00 8Mbps, 18:00 1Mbps"'}, "MIN_RATE 300kbps"
    ),
    "SlotScheduler": Use(PLAIN, {"RATE": "3Mbps"}, "SLOT 500us, LEAD 3ms, OVERHEAD 28"),
    "StealthSampler": Use("Idle -> " + TWO_WAY, {"SHARE": "5%"}, "KEY_FILE a.key, LOG_SIZE 512"),
    "SurelinkESP": Use("Idle -> " + TWO_WAY, {}, "SELF_KEYED true, KEYLOG keys"),
    "SurelinkESP with a peer": Use(
        KEYED,
        {},
        f"""PEER "{PUBLIC["b"]}", ENDPOINT "127.0.0.2:4500 127.0.0.3:4500", ENDPOINT_FILE endpoints,
            PACKET_SIZE 1200, MIN_PACKET_SIZE 600, MTU_INTERVAL 60s, LOSS_WINDOW 8, PSK_FILE b.key,
            PATH 3, DEVICE lo, LOCAL_ADDRESS 127.0.0.1, PADDING true, MAX_RECEIVE_RATE 5Mbps,
            ECN true, REKEY 30s, REKEY_CELLS 5000""",
        needs_root=True,
    ),
    "SurelinkKeys": Use(
        "Idle -> @ -> [1]esp :: SurelinkESP[1] -> Discard; Idle -> esp -> Discard",
        {"PRIVATE_KEY_FILE": "a.key"},
    ),
    "SurelinkRelay": Use(
        "Idle -> " + TWO_WAY + "; e[2] -> Discard", {"ADDRESSES": "10.9.0.1", "PORT": "4501"}
    ),
    "SurelinkRoute": Use(
        "Idle -> " + TWO_WAY + "; e[2] -> Discard", {}, "10.2.0.0/16 fd00::/64, BYPASS 10.2.1.0/24"
    ),
    "SurelinkSocket": Use(
        PLAIN,
        {"PORT": "4501"},
        """ADDRESS 127.0.0.1, TIMING relaxed, SENDER_CPU 0, KEEP_BUSY false, JITTER 40us, MARK 7,
           OFFLOAD false, LAN_DEVICES lo""",
        needs_root=True,
    ),
    "SurelinkTun": Use(
        PLAIN,
        {"DEVNAME": "sl0"},
        "ADDRESSES 10.9.0.1/24, ROUTES 10.2.0.0/24, MTU 1300, OFFLOAD false, BUDGET 0.4",
        needs_root=True,
    ),
    "TCPPersist": Use(
        "Idle -> " + TWO_WAY, {"LIMIT": "90s"}, "BUFFER 100000, BY_RTT false, FLOWS 100"
    ),
    "TFCPace": Use(PLAIN, {"DELAY": "15ms"}),
    "TFCPad": Use("Idle -> @ -> Idle", {"SIZE": "300"}),
    "TFCQueue": Use(
        "Idle -> @ -> Idle",
        {},
        """DISCIPLINE red, DELAY 70ms, RATE 3Mbps, CAPACITY 300, TARGET 7ms, INTERVAL 150ms,
           ECN false""",
    ),
    "TFCUnpad": Use(PLAIN, {}, "WINDOW 100, TIMEOUT 30ms"),
    "XorDescramble": Use(PLAIN, {"KEY_FILE": "a.key"}),
    "XorScramble": Use(PLAIN, {"KEY_FILE": "a.key"}),
}

_FIXED = "RATE 2Mbps, SLOT 1ms, LEAD 2ms"
_CONTROLLED = _FIXED + ", CONGESTION delay, MIN_RATE 2Mbps"
_PROBED = _CONTROLLED + ", PROBES 5%"
_PACED = _PROBED + ", PACE 10ms, REORDER 30ms"
COMPOUNDS = {
    "fixed": ("SurelinkPath", _FIXED),
    "controlled": ("SurelinkPath", _CONTROLLED),
    "probed": ("SurelinkPath", _PROBED),
    "paced": ("SurelinkPath", _PACED),
    "dispersed": ("SurelinkDispersedPath", _PROBED),
    "dispersed and paced": ("SurelinkDispersedPath", _PACED),
    "unpadded": ("SurelinkUnpaddedPath", "PROBES 5%"),
}
LAN_PACKETS = [ip_packet(60 + 71 * i, i) for i in range(20)]

# For the graphs in configs/: each variable that has no default, by the start of its name.
VARIABLES = {
    "KEY": "a.key",
    "PEER_C": "CQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
    "PEER": PUBLIC["b"],
    "ENDPOINT": "198.51.100.2:4500",
    "WAN_": "eth0",
    "IN": "in.pcap",
    "OUT": "out.pcap",
}


def ask(driver, folder, graph, handlers, script="", node=None):
    """The handlers' values after the script: in simulated time, or in real time on a node."""
    prints = "".join(f'print "=", print {handler}, ' for handler in handlers)
    text = f"{PRELUDE}{graph}; DriverManager({script}{', ' if script else ''}{prints}stop)"
    options = {"cwd": folder, "env": {**driver.environment, "TZ": "UTC"}}
    if node:
        output = node.run(driver.executable, "-e", text, **options).stdout
    else:
        output = run(driver.executable, "--simtime", "-e", text, timeout=60, **options)
    values = re.split(r"^=\n", output, flags=re.M)[1:]
    return dict(zip(handlers, map(str.strip, values), strict=True))


def access_of(listing):
    """Whether each handler in the value of `handlers` can be read and written."""
    rows = (line.split() for line in listing.splitlines())
    return {row[0]: "".join(flag for flag in "rw" if flag in "".join(row[1:])) for row in rows}


def element(driver, folder, title, by_name, node):
    """Its handlers, and the values of those that have the name of one of its arguments."""
    write_keys(folder)
    use = ELEMENTS[title]
    graph = use.graph.replace("@", f"e :: {title.split()[0]}({use.arguments(by_name)})")
    access = access_of(ask(driver, folder, graph, ["e.handlers"], node=node)["e.handlers"])
    words = (word.lower() for word in re.findall(r"\b[A-Z_]{3,}(?= )", use.arguments(True)))
    echoes = [f"e.{word}" for word in words if "r" in access.get(word, "")]
    values = ask(driver, folder, graph, echoes, node=node)
    return {"handlers": access, "values": {name[2:]: value for name, value in values.items()}}


def two_ends(kind, arguments):
    """A calls B, which sends nothing of its own. A logs its keys."""
    queue = "TFCQueue -> " if kind == "SurelinkDispersedPath" else ""
    return f"""
        a :: {kind}({arguments}, PEER "{PUBLIC["b"]}", KEYLOG keys, ENDPOINT 192.0.2.2:4500);
        b :: {kind}({arguments}, PEER "{PUBLIC["a"]}", ENDPOINT 192.0.2.1:4500);
        lan :: FromDump(in.pcap, TIMING true, ACTIVE false) -> {queue} a
            -> UDPIPEncap(192.0.2.1, 4500, 192.0.2.2, 4500)
            -> ToDump(wan.pcap, ENCAP IP, SNAPLEN 0, NANO true) -> Strip(28)
            -> SurelinkKeys(b.key) -> [1]b[1] -> ToDump(out.pcap, ENCAP IP, SNAPLEN 0);
        Idle -> {queue} b -> UDPIPEncap(192.0.2.2, 4500, 192.0.2.1, 4500) -> Strip(28)
            -> SurelinkKeys(a.key) -> [1]a[1] -> Discard"""


def compound(driver, folder, title):
    """The class of each named part, and how many WAN packets of each kind leave in a second."""
    write_keys(folder)
    (folder / "keys").unlink(missing_ok=True)
    write_pcap(folder / "in.pcap", frames(LAN_PACKETS, gap=0.01))
    graph = two_ends(*COMPOUNDS[title])
    script = "wait 1.2s, write lan.active true, wait 0.8s"
    names = re.findall(r"^a/(\w+)$", ask(driver, folder, graph, ["list"])["list"], re.M)
    classes = ask(driver, folder, graph, [f"a/{name}.class" for name in names], script)
    wan, keys = read_pcap(folder / "wan.pcap"), logged_keys(folder / "keys")
    # Unpadded packets keep the timestamps that they had in in.pcap.
    last_second = dropwhile(lambda frame: frame.time < wan[-1].time - 1, wan)
    kinds = Counter(_kind(frame, keys) for frame in last_second)
    return {
        "parts": dict(zip(names, classes.values(), strict=True)),
        "wan": dict(sorted(kinds.items())),
        "delivers": [frame.data for frame in read_pcap(folder / "out.pcap")] == LAN_PACKETS,
    }


def _kind(frame, keys):
    datagram = frame.data[28:]
    what = f"next header {scapy_open(datagram, keys)[0]}" if any(datagram[:4]) else "a message"
    return f"{frame.size} bytes, {what}"


def add_devices(node):
    """Those that the graphs in configs/ name. They lead to each other."""
    node.ip(*(f"link add eth{n} type veth peer name eth{n + 1}" for n in (0, 2)))
    node.ip(*(f"link set eth{n} up" for n in range(4)))


def load(driver, folder, node, graph):
    """A copy is loaded, so that it gets the driver's compounds rather than those beside it."""
    write_keys(folder)
    write_pcap(folder / "in.pcap", frames(LAN_PACKETS))
    text = graph.read_text()
    (folder / "graph.click").write_text(text)
    defined = "".join(re.findall(r"^define\(.*?\);", text, re.S | re.M))
    open_names = set(re.findall(r"\$([A-Z]\w*)", text)) - set(re.findall(r"\$(\w+)", defined))
    values = (
        f"{name}={next(value for start, value in VARIABLES.items() if name.startswith(start))}"
        for name in open_names
    )
    command = (driver.executable, "-q", "graph.click", *values)
    return node.run(*command, check=False, cwd=folder, env=driver.environment)
