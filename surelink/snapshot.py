"""What a running gateway's handlers say, as plain data."""

from __future__ import annotations

from dataclasses import dataclass

from ppm.handlers import ControlSocket
from surelink.errors import SurelinkError


@dataclass(frozen=True)
class DropCount:
    count: int
    age: float  # seconds since the last


Drops = dict[str, DropCount]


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
    offloads: list[str]


@dataclass(frozen=True)
class PathState:
    number: int
    state: str
    endpoint: str | None
    packet_size: int
    congestion: str  # the controller, or "off"
    feedback: str  # "following", "waiting" or "unused"
    goal_rate_bps: int
    rate_bps: int
    peer_rate_bps: int | None
    cells_sent: int
    cells_received: int
    cells_lost: int
    loss: float | None  # of the peer's cells
    send_loss: float | None  # of ours, as the peer reports
    rtt: float | None
    cover_share: float | None
    bytes_per_day: int
    slots: int
    missed_slots: int
    missed_age: float | None
    queued_packets: int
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


@dataclass(frozen=True)
class PeerState:
    public_key: str
    allowed_ips: list[str]
    paths: list[PathState]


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


class _Element:
    def __init__(self, handlers: ControlSocket, name: str) -> None:
        self._handlers = handlers
        self._name = name

    def text(self, handler: str) -> str:
        return self._handlers.read(f"{self._name}.{handler}")

    def count(self, handler: str) -> int:
        return int(self.text(handler))

    def seconds(self, handler: str) -> float | None:
        text = self.text(handler)
        return float(text) if text else None

    def rate(self, handler: str) -> int:
        return int(self.text(handler).removesuffix("bps") or 0)

    def drops(self) -> Drops:
        rows = (line.split() for line in self.text("drop_details").splitlines())
        return {reason: DropCount(int(count), float(age)) for reason, count, age in rows}


def take(handlers: ControlSocket) -> Snapshot:
    """Works on any graph with one of each gateway element, and SurelinkPath compounds."""
    classes = handlers.elements()

    def only(kind: str) -> _Element:
        names = [name for name, found in classes.items() if found == kind]
        if len(names) != 1:
            raise SurelinkError(f"the graph has {len(names)} {kind} elements; status needs one")
        return _Element(handlers, names[0])

    socket, keys, route, tun = map(
        only, ("SurelinkSocket", "SurelinkKeys", "SurelinkRoute", "SurelinkTun")
    )
    paths: dict[str, list[PathState]] = {}
    from_wan = [socket.drops(), keys.drops()]
    own_drops = _merge(*from_wan, route.drops(), tun.drops())
    for name in (name for name, kind in classes.items() if kind == "SurelinkESP"):
        esp = _Element(handlers, name)
        paths.setdefault(esp.text("peer"), []).append(
            _path(handlers, name.rpartition("/")[0], classes)
        )
        from_wan.append(esp.drops())
    rejections = {r: d for r, d in _merge(*from_wan).items() if r not in ("send_error", "no_key")}
    prefixes = route.text("prefixes").splitlines()
    return Snapshot(
        public_key=keys.text("public_key"),
        socket=SocketState(
            port=socket.count("port"),
            datagrams_sent=socket.count("sent"),
            datagrams_received=socket.count("count"),
            last_source=socket.text("last_source") or None,
            receive_age=socket.seconds("receive_age"),
            last_send_error=socket.text("last_error") or None,
            timing=socket.text("timing"),
            timing_lacks=socket.text("timing_lacks") or None,
            offloads=socket.text("offloads").split() + tun.text("offloads").split(),
        ),
        peers=[
            PeerState(key, line.split(), found)
            for (key, found), line in zip(paths.items(), prefixes, strict=False)
        ],
        drops=own_drops,
        last_rejection=min(rejections, key=lambda reason: rejections[reason].age, default=None),
        last_stranger=keys.text("last_stranger") or None,
        last_no_route=route.text("last_no_route") or None,
        last_bad_source=route.text("last_bad_source") or None,
    )


def _path(handlers: ControlSocket, compound: str, classes: dict[str, str]) -> PathState:
    queue, pad, scheduler, esp, unpad = (
        _Element(handlers, f"{compound}/{part}")
        for part in ("queue", "pad", "scheduler", "esp", "unpad")
    )
    data, padding = pad.count("data_bytes"), pad.count("pad_bytes")
    received, lost = esp.count("opened"), unpad.count("lost")
    rate, peer_rate = scheduler.rate("current_rate"), esp.rate("peer_rate")
    controller, feedback_state, rtt, send_loss = "off", "unused", esp.seconds("handshake_rtt"), None
    if f"{compound}/feedback" in classes:
        feedback = _Element(handlers, f"{compound}/feedback")
        controller, feedback_state = feedback.text("controller"), feedback.text("state")
        if feedback_state != "unused" and (reported := feedback.count("reported")):
            rtt, send_loss = feedback.seconds("rtt"), feedback.count("lost") / reported
            peer_rate = esp.rate("receive_rate")  # it may be above the least that it announced
    return PathState(
        number=esp.count("path"),
        state=esp.text("state"),
        endpoint=esp.text("endpoint") or None,
        packet_size=esp.count("packet_size"),
        congestion=controller,
        feedback=feedback_state,
        goal_rate_bps=scheduler.rate("rate"),
        rate_bps=rate,
        peer_rate_bps=peer_rate or None,
        cells_sent=esp.count("count"),
        cells_received=received,
        cells_lost=lost,
        loss=lost / (received + lost) if received else None,
        send_loss=send_loss,
        rtt=rtt,
        cover_share=padding / (data + padding) if data + padding else None,
        bytes_per_day=(rate + peer_rate) * 86400 // 8,
        slots=scheduler.count("slots"),
        missed_slots=scheduler.count("missed_slots"),
        missed_age=scheduler.seconds("missed_age"),
        queued_packets=queue.count("length"),
        handshakes=esp.count("handshakes"),
        handshake_age=esp.seconds("handshake_age"),
        initiation_age=esp.seconds("initiation_age"),
        cell_age=esp.seconds("cell_age"),
        initiations_sent=esp.count("initiations_sent"),
        initiations_received=esp.count("initiations_received"),
        responses_sent=esp.count("responses_sent"),
        responses_received=esp.count("responses_received"),
        key_logging=esp.text("key_logging") == "true",
        drops=_merge(queue.drops(), pad.drops(), esp.drops(), unpad.drops()),
    )


def _merge(*all_drops: Drops) -> Drops:
    merged: Drops = {}
    for drops in all_drops:
        for reason, drop in drops.items():
            other = merged.get(reason, DropCount(0, drop.age))
            merged[reason] = DropCount(drop.count + other.count, min(drop.age, other.age))
    return merged
