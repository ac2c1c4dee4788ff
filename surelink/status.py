"""`surelink status`: a gateway's state, for people and as JSON."""

import dataclasses
import json
import textwrap
from dataclasses import dataclass

from ppm.handlers import ControlSocket, HandlerError, RouterError
from surelink import diagnosis, routing, runtime, snapshot
from surelink.diagnosis import Finding, Health
from surelink.errors import SurelinkError
from surelink.snapshot import Drops, PathState, Snapshot
from surelink.values import format_rate


@dataclass(frozen=True)
class Status:
    name: str
    snapshot: Snapshot | None  # none if the gateway cannot be asked
    findings: list[Finding]

    @property
    def health(self) -> Health:
        return diagnosis.health(self.findings)


def query(name: str) -> Status:
    not_running = f"{name} is not running. Start it with `surelink run {name}.conf`."
    try:
        control = runtime.control_socket(name)
        if control is None:
            return Status(name, None, [Finding("not_running", not_running, Health.DOWN)])
        with ControlSocket(control) as handlers:
            state = snapshot.take(handlers)
    except (RouterError, HandlerError, SurelinkError) as error:
        if isinstance(error.__cause__, ConnectionRefusedError):
            return Status(name, None, [Finding("not_running", not_running, Health.DOWN)])
        return Status(
            name, None, [Finding("no_answer", f"Cannot ask {name}: {error}.", Health.DOWN)]
        )
    findings = diagnosis.examine(state)
    if control.parent == runtime.folder(name):
        prefixes = [prefix for peer in state.peers for prefix in peer.allowed_ips]
        findings = diagnosis.examine_routes(routing.unrouted(name, prefixes)) + findings
    return Status(name, state, findings)


def as_json(status: Status) -> str:
    document = {
        "name": status.name,
        "health": status.health.name.lower(),
        **(dataclasses.asdict(status.snapshot) if status.snapshot else {}),
        "leak_bound_bps": 0,  # no mode of this version lets the rate follow demand
        "warnings": [{"code": f.code, "message": f.message} for f in status.findings],
    }
    return json.dumps(document, indent=2)


def as_text(status: Status) -> str:
    lines = [f"{status.name}: {status.health.name.lower()}"]
    if state := status.snapshot:
        socket = state.socket
        lines += _rows(
            2,
            ("public key", state.public_key),
            ("port", f"{socket.port}, {socket.timing} timing"),
            ("offloads", " ".join(socket.offloads) or "none"),
            ("datagrams", f"{socket.datagrams_sent} sent, {socket.datagrams_received} received"),
            ("last source", _with_age(socket.last_source, socket.receive_age)),
            ("last send error", socket.last_send_error or "none"),
            ("last rejection", state.last_rejection or "none"),
            ("drops", _drops(state.drops)),
            ("leak bound", "0 bit/s: the rate does not follow demand"),
        )
        for peer in state.peers:
            lines += ["", f"peer {peer.public_key}"]
            lines += _rows(2, ("allowed IPs", ", ".join(peer.allowed_ips)))
            for path in peer.paths:
                lines += _path(path)
    lines.append("")
    for finding in status.findings:
        label = "note" if finding.health == Health.HEALTHY else "PROBLEM"
        lines += textwrap.wrap(
            f"{label}: {finding.message}", 100, subsequent_indent="  ", break_on_hyphens=False
        )
    return "\n".join(lines)


def _path(path: PathState) -> list[str]:
    peer_rate = format_rate(round(path.peer_rate_bps, -3)) if path.peer_rate_bps else "unknown"
    handshakes = (
        f"{path.handshakes} done; sent {path.initiations_sent} calls and {path.responses_sent} "
        f"answers, received {path.initiations_received} and {path.responses_received}"
    )
    return [
        f"  path {path.number}: {path.state}",
        *_rows(
            4,
            ("endpoint", path.endpoint or "none yet"),
            ("rate", f"{format_rate(round(path.rate_bps, -3))} out, {peer_rate} in"),
            ("congestion", f"{path.congestion}; the goal is {format_rate(path.goal_rate_bps)}"),
            (
                "cells",
                f"{path.packet_size} bytes; {path.cells_sent} out, {path.cells_received} in",
            ),
            (
                "loss",
                f"{_share(path.send_loss, 'of cells')} out, {_share(path.loss, 'of cells')} in",
            ),
            ("RTT", "unknown" if path.rtt is None else f"{path.rtt * 1000:.1f} ms"),
            ("cover share", _share(path.cover_share, "of the payload sent")),
            ("cost per day", f"{path.bytes_per_day / 1e9:.2f} GB, both ways"),
            ("handshakes", handshakes),
            ("missed slots", str(path.missed_slots)),
            ("drops", _drops(path.drops)),
        ),
    ]


def _rows(indent: int, *rows: tuple[str, str]) -> list[str]:
    return [f"{' ' * indent}{label:<{19 - indent}}{value}" for label, value in rows]


def _with_age(text: str | None, age: float | None) -> str:
    return f"{text}, {age:.1f} s ago" if text and age is not None else "none"


def _share(share: float | None, of_what: str) -> str:
    return "unknown" if share is None else f"{share:.2%} {of_what}"


def _drops(drops: Drops) -> str:
    return ", ".join(f"{reason} {drop.count}" for reason, drop in drops.items()) or "none"
