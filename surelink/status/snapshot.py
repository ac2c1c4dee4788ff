"""What a running gateway's handlers say, as plain data."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Any

from ppm import repair
from ppm.handlers import HandlerError, Handlers
from ppm.repair import Repair
from surelink.errors import SurelinkError
from surelink.status import limit_states, routing
from surelink.status.keying import IkeState


@dataclass(frozen=True)
class DropCount:
    count: int
    age: float  # seconds since the last


Drops = dict[str, DropCount]
Report = dict[str, Any]  # the monitor's, on one path
_EXPANDS = 128  # the option bit that came with FlowExpand
STRANGER_SHOWN = 8  # characters: enough to know a key by, and too few to paste into a file
PARTS = (
    "queue",
    "pad",
    "scheduler",
    "feedback",
    "sampler",
    "esp",
    "pace",
    "unpad",
    "expand",
    "repair",
)


@dataclass(frozen=True)
class SocketState:
    port: int
    datagrams_sent: int
    datagrams_received: int
    last_source: str | None
    receive_age: float | None
    last_send_error: str | None
    timing: str
    timing_lacks: str | None
    sender_cpu: int | None
    jitter: float
    offloads: list[str]
    keeps_busy: bool = False
    trains: bool = False
    overflowing: float = 0  # seconds for which its buffer has kept filling up
    threads: int = 1  # that share the port


@dataclass(frozen=True)
class PathState:
    number: int
    state: str
    endpoint: str | None
    device: str | None
    local_address: str | None
    relayed: bool
    padding: bool
    peer_padding: bool | None
    packet_size: int  # in use
    configured_packet_size: int
    mtu_state: str
    flow_share: float
    liveness: str | None  # the sampler's "up", "recovering" or "silent"
    monitor: Report | None
    peer_rate_bps: int | None
    cells_sent: int
    cells_received: int
    rtt: float | None
    handshakes: int
    handshake_age: float | None
    initiation_age: float | None
    cell_age: float | None
    initiations_sent: int
    initiations_received: int
    responses_sent: int
    responses_received: int
    key_logging: bool
    drops: Drops
    moves: int = 0
    source: str | None = None  # the address from which its cells leave
    named: bool = False  # its endpoint is looked up
    peer_expands: bool = True
    send_loss: float | None = None  # of our cells, as the peer reports
    # The rest is of padded paths only.
    congestion: str = "off"  # or the controller
    feedback: str = "unused"  # or "following", or "waiting"
    goal_rate_bps: int | None = None
    limit_bps: int | None = None  # the goal, lowered by the peer, a mode, a timetable or a cap
    rate_bps: int | None = None
    cells_lost: int | None = None
    loss: float | None = None  # of the peer's cells
    cover_share: float | None = None
    bytes_per_day: int | None = None
    mean_bytes_per_day: int | None = None  # since the start
    fitting_packet_size: int | None = None  # a mode may use less
    slots: int = 0
    missed_slots: int = 0
    missed_age: float | None = None
    queued_packets: int = 0
    pace: float = 0
    loss_window: int = 0
    undefended: bool = False  # one of those two is set, and the peer's cells do not allow it
    slot: float | None = None
    peer_reserve: int | None = None  # it keeps one turn in this many for messages
    rival: str | None = None  # from where a second machine with the peer's key last called
    learned: bool = False  # its endpoint is none of those in the file
    key_exchange: str | None = None  # of the keys in use
    post_quantum: str = "off"  # as it is set, and as far as OpenSSL has it
    ike_refusal: str | None = None
    repair: Repair | None = None
    carried_bps: int | None = None  # where the path carries less than MinRate
    share: limit_states.ShareState | None = None


@dataclass(frozen=True)
class PersistState:
    state: str
    flows: int
    held: int
    untracked: int
    buffered: int
    outages: int
    resets: int


@dataclass(frozen=True)
class CompressionState:
    mode: str
    bytes: int
    saved_bytes: int


@dataclass(frozen=True)
class DispersionState:
    scheme: str
    state: str
    min_paths: int
    drops: Drops


@dataclass(frozen=True)
class BondState:
    state: str  # "on", or "unused" while the peer does not bond
    queued_packets: int
    drops: Drops


@dataclass(frozen=True)
class PeerState:
    public_key: str
    allowed_ips: list[str]
    paths: list[PathState]
    limits: limit_states.Limits = field(default_factory=lambda: limit_states.Limits([], [], []))
    persist: PersistState | None = None
    compression: CompressionState | None = None
    dispersion: DispersionState | None = None
    bond: BondState | None = None
    name: str = ""  # what messages call it
    routed: routing.PeerRouting | None = None


@dataclass(frozen=True)
class Snapshot:
    public_key: str
    socket: SocketState
    peers: list[PeerState]
    drops: Drops  # those that belong to no path
    last_rejection: str | None  # of a datagram from the WAN
    last_stranger: str | None
    last_no_route: str | None
    last_bad_source: str | None
    ike: IkeState | None = None
    routed: routing.RoutingState | None = None


def _rate(text: str) -> int:
    return int(text.removesuffix("bps") or 0)


class _Element:
    def __init__(self, handlers: Handlers, name: str) -> None:
        self._handlers = handlers
        self.name = name

    def text(self, handler: str) -> str:
        return self._handlers.read(f"{self.name}.{handler}")

    def newer(self, handler: str) -> str:
        """Empty where the gateway was started before an upgrade, and lacks the handler."""
        try:
            return self.text(handler)
        except HandlerError:
            return ""

    def count(self, handler: str) -> int:
        return int(self.text(handler))

    def seconds(self, handler: str) -> float | None:
        text = self.text(handler)
        return float(text) if text else None

    def rate(self, handler: str) -> int:
        return _rate(self.text(handler))

    def drops(self) -> Drops:
        rows = (line.split() for line in self.text("drop_details").splitlines())
        return {reason: DropCount(int(count), float(age)) for reason, count, age in rows}


def _socket(sockets: list[_Element], tun: _Element) -> SocketState:
    """Those of several threads as one."""
    first = sockets[0]
    ages = {socket: socket.seconds("receive_age") for socket in sockets}
    newest = min(sockets, key=lambda socket: (ages[socket] is None, ages[socket]))

    def any_text(handler: str) -> str | None:
        return next(filter(None, (socket.text(handler) for socket in sockets)), None)

    return SocketState(
        port=first.count("port"),
        datagrams_sent=sum(socket.count("sent") for socket in sockets),
        datagrams_received=sum(socket.count("count") for socket in sockets),
        last_source=newest.text("last_source") or None,
        receive_age=ages[newest],
        last_send_error=any_text("last_error"),
        timing=first.text("timing"),
        timing_lacks=any_text("timing_lacks"),
        sender_cpu=int(cpu) if (cpu := first.text("sender_cpu")) else None,
        jitter=first.seconds("jitter") or 0,
        offloads=first.text("offloads").split() + tun.text("offloads").split(),
        keeps_busy=first.newer("keeps_busy") == "true",
        overflowing=max(float(socket.newer("overflowing") or 0) for socket in sockets),
        trains=first.newer("trains") != "false" and "gso" in first.text("offloads"),
        threads=len(sockets),
    )


def take(handlers: Handlers, reports: dict[str, Report], with_prefixes: bool = True) -> Snapshot:
    """Works on any graph with one port, route and device, and the compounds of surelink.click.
    Listing very many prefixes holds the graph up."""
    classes = handlers.elements()

    def each(kind: str, least: int = 0, most: int = len(classes)) -> list[_Element]:
        names = [name for name, found in classes.items() if found == kind]
        if not least <= len(names) <= most:
            raise SurelinkError(f"the graph has {len(names)} {kind} elements; status needs one")
        return [_Element(handlers, name) for name in names]

    route, tun = (each(f"Surelink{kind}", 1, 1)[0] for kind in ("Route", "Tun"))
    sockets = each("SurelinkSocket", 1)
    if len({socket.text("port") for socket in sockets}) > 1:
        raise SurelinkError(
            f"the graph has {len(sockets)} SurelinkSocket elements; status needs one"
        )
    ikes = each("SurelinkIKE", 0, 1)
    keys = each("SurelinkKeys", 0 if ikes else 1)
    said = (line.partition(" ") for ike in ikes for line in ike.text("refusals").splitlines())
    refusals = {seal: reason for seal, _, reason in said}
    public_keys: dict[str, str] = {}  # by the start of the names of the peer's elements
    paths: dict[str, list[PathState]] = {}
    numbers: dict[str, dict[str, int]] = {}  # of each peer's paths, by scheduler
    from_wan = [element.drops() for element in (*sockets, *keys, *ikes, *each("SurelinkRelay"))]
    own_drops = _merge(*from_wan, route.drops(), tun.drops())
    shares, repairs = _shares(handlers, classes), repair.by_compound(handlers, classes)
    rates = limit_states.read_shares(handlers, classes)
    routed, peers_routed = routing.read(handlers, route.name)
    for compound in (n.rpartition("/")[0] for n, kind in classes.items() if kind == "SurelinkESP"):
        names = {part: f"{compound}/{part}" for part in PARTS}
        parts = {p: _Element(handlers, n) for p, n in names.items() if n in classes or p == "esp"}
        path = _path(
            parts,
            shares.get(names["sampler"], 1),
            reports.get(names["sampler"]),
            repairs.get(compound),
        )
        key = parts["esp"].text("peer")
        peer = _prefix(key) if key else compound.rpartition("_")[0] or compound
        public_keys[peer] = key
        paths.setdefault(peer, []).append(
            replace(
                path, ike_refusal=refusals.get(names["esp"]), share=rates.get(names["scheduler"])
            )
        )
        numbers.setdefault(peer, {})[names["scheduler"]] = path.number
        from_wan.append(parts["esp"].drops())
    rejections = {
        r: d
        for r, d in _merge(*from_wan).items()
        if r not in ("send_error", "no_key", "no_device", "dummy")
    }
    prefixes = route.text("prefixes").splitlines() if with_prefixes else [""] * len(paths)
    return Snapshot(
        public_key=keys[0].text("public_key") if keys else "",
        socket=_socket(sockets, tun),
        peers=[
            PeerState(
                public_keys[peer],
                line.split(),
                found,
                limit_states.read(handlers, classes, numbers[peer]),
                *_stages(handlers, classes, peer),
                _dispersion(handlers, classes, peer),
                _bond(handlers, classes, peer),
                name=public_keys[peer][:8] or found[0].endpoint or peer,
                routed=own,
            )
            for (peer, found), line, own in zip(
                paths.items(), prefixes, chain(peers_routed, repeat(None)), strict=False
            )
        ],
        drops=own_drops,
        last_rejection=min(rejections, key=lambda reason: rejections[reason].age, default=None),
        last_stranger=next(
            filter(None, (k.text("last_stranger")[:STRANGER_SHOWN] for k in keys)), None
        ),
        last_no_route=route.text("last_no_route") or None,
        last_bad_source=route.text("last_bad_source") or None,
        ike=IkeState(ikes[0].text("connected") == "true", refusals.get("-")) if ikes else None,
        routed=routed,
    )


def _prefix(key: str) -> str:
    """Of the names that `surelink graph` gives a peer's elements."""
    return f"peer_{base64.b64decode(key)[:8].hex()}"


def _dispersion(handlers: Handlers, classes: dict[str, str], prefix: str) -> DispersionState | None:
    names = [f"{prefix}_{part}" for part in ("disperse", "gather", "queue", "expand")]
    if not all(name in classes for name in names):
        return None
    own, *others = (_Element(handlers, name) for name in names)
    drops = _merge(*(element.drops() for element in (own, *others)))
    return DispersionState(own.text("scheme"), own.text("state"), own.count("min_paths"), drops)


def _bond(handlers: Handlers, classes: dict[str, str], prefix: str) -> BondState | None:
    names = [f"{prefix}_{part}" for part in ("bond", "queue", "unpad", "expand")]
    if not all(name in classes for name in names):
        return None
    own, queue, *others = (_Element(handlers, name) for name in names)
    drops = _merge(*(element.drops() for element in (own, queue, *others)))
    return BondState(own.text("state"), queue.count("length"), drops)


def _stages(
    handlers: Handlers, classes: dict[str, str], prefix: str
) -> tuple[PersistState | None, CompressionState | None]:
    persist, compress = (
        _Element(handlers, name) if name in classes else None
        for name in (f"{prefix}_persist", f"{prefix}_compress")
    )
    counts = ("flows", "held", "untracked", "buffered", "outages", "resets")
    return (
        PersistState(persist.text("state"), *map(persist.count, counts)) if persist else None,
        CompressionState(compress.text("mode"), *map(compress.count, ("bytes", "saved_bytes")))
        if compress
        else None,
    )


def _shares(handlers: Handlers, classes: dict[str, str]) -> dict[str, float]:
    """Of the flows, by sampler. Where a path is in several splits, the widest is its peer's."""
    splits = [
        _Element(handlers, n)
        for n, kind in classes.items()
        if kind in ("ConsistentHashSplit", "PathDisperse", "PathBond")
    ]
    columns = [(split.text("paths").split(), split.text("shares").split()) for split in splits]
    return {
        sampler: float(share)
        for samplers, shares in sorted(columns, key=lambda column: len(column[0]))
        for sampler, share in zip(samplers, shares, strict=True)
    }


def _path(
    parts: dict[str, _Element], share: float, monitor: Report | None, mending: Repair | None
) -> PathState:
    """`parts` are the elements of its compound."""
    esp, sampler = parts["esp"], parts.get("sampler")
    path = PathState(
        number=esp.count("path"),
        state=esp.text("state"),
        endpoint=esp.text("endpoint") or None,
        device=esp.text("device") or None,
        local_address=esp.text("local_address") or None,
        relayed=esp.text("relayed") == "true",
        padding=esp.text("padding") == "true",
        peer_padding={"true": True, "false": False}.get(esp.text("peer_padding")),
        packet_size=esp.count("current_packet_size"),
        configured_packet_size=esp.count("packet_size"),
        mtu_state=esp.text("mtu_state"),
        flow_share=share,
        liveness=sampler.text("state") if sampler else None,
        monitor=monitor,
        repair=mending,
        peer_rate_bps=esp.rate("receive_rate"),
        cells_sent=esp.count("count"),
        cells_received=esp.count("opened"),
        rtt=esp.seconds("handshake_rtt"),
        handshakes=esp.count("handshakes"),
        handshake_age=esp.seconds("handshake_age"),
        initiation_age=esp.seconds("initiation_age"),
        cell_age=esp.seconds("cell_age"),
        initiations_sent=esp.count("initiations_sent"),
        initiations_received=esp.count("initiations_received"),
        responses_sent=esp.count("responses_sent"),
        responses_received=esp.count("responses_received"),
        moves=int(esp.newer("moves") or 0),
        source=esp.newer("source") or None,
        key_exchange=esp.newer("key_exchange") or None,
        post_quantum=esp.newer("post_quantum") or "off",
        rival=esp.newer("rival") or None,
        learned=esp.newer("learned") == "true",
        named=bool(esp.newer("endpoint_file")),
        peer_expands=bool(int(esp.newer("peer_options") or _EXPANDS) & _EXPANDS),
        key_logging=esp.text("key_logging") == "true",
        drops=_merge(*(part.drops() for name, part in parts.items() if name != "scheduler")),
    )
    if path.padding:
        return _with_defences(_with_shaping(path, parts), parts)
    return (
        replace(path, send_loss=monitor["loss"], rtt=monitor["rtt"])
        if monitor and monitor["probes"]
        else path
    )


def _with_shaping(path: PathState, parts: dict[str, _Element]) -> PathState:
    pad, scheduler, mending = parts.get("pad"), parts["scheduler"], path.repair
    peer_rate = parts["esp"].rate("peer_rate")
    if feedback := parts.get("feedback"):
        path = replace(
            path,
            congestion=feedback.text("controller"),
            feedback=feedback.text("state"),
            carried_bps=_rate(feedback.newer("carried")) or None,
        )
        if path.feedback != "unused" and (reported := feedback.count("reported")):
            path = replace(
                path, rtt=feedback.seconds("rtt"), send_loss=feedback.count("lost") / reported
            )
            peer_rate = path.peer_rate_bps or 0  # it may be above the least that it announced
    if (path.peer_rate_bps or 0) > 2 * peer_rate:  # as under a timetable
        peer_rate = path.peer_rate_bps or 0
    data, padding = (pad.count("data_bytes"), pad.count("pad_bytes")) if pad else (0, 0)
    rate, lost = scheduler.rate("current_rate"), parts["unpad"].count("lost")
    if mending:
        data, padding = mending.data_bytes or data, mending.pad_bytes or padding
        lost = mending.cells_lost(lost)
    return replace(
        path,
        goal_rate_bps=scheduler.rate("rate"),
        limit_bps=_rate(scheduler.newer("goal_rate") or scheduler.text("rate")),
        rate_bps=rate,
        peer_rate_bps=peer_rate or None,
        cells_lost=lost,
        loss=lost / (path.cells_received + lost) if path.cells_received else None,
        cover_share=padding / (data + padding) if data + padding else None,
        bytes_per_day=0 if path.relayed else (rate + peer_rate) * 86400 // 8,
        mean_bytes_per_day=0
        if path.relayed
        else _rate(parts["esp"].newer("mean_wire_rate")) * 86400 // 8,
        fitting_packet_size=int(parts["esp"].newer("fitting_packet_size") or path.packet_size),
        slot=scheduler.seconds("slot"),
        slots=scheduler.count("slots"),
        missed_slots=scheduler.count("missed_slots"),
        missed_age=scheduler.seconds("missed_age"),
        queued_packets=parts["queue"].count("length") if "queue" in parts else 0,
    )


def _with_defences(path: PathState, parts: dict[str, _Element]) -> PathState:
    pacer, unpad = parts.get("pace"), parts["unpad"]
    pace, window = pacer and pacer.seconds("delay"), parts["esp"].count("loss_window")
    unpaced = pacer and pace and pacer.count("unpaced")
    unshuffled = window and unpad.count("count") and not unpad.count("shuffled")
    return replace(
        path,
        pace=pace or 0,
        loss_window=window,
        undefended=bool(unpaced or unshuffled),
        peer_reserve=int(reserve) if (reserve := parts["esp"].newer("peer_reserve")) else None,
    )


def _merge(*all_drops: Drops) -> Drops:
    merged: Drops = {}
    for drops in all_drops:
        for reason, drop in drops.items():
            other = merged.get(reason, DropCount(0, drop.age))
            merged[reason] = DropCount(drop.count + other.count, min(drop.age, other.age))
    return merged
