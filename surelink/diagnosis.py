"""From a snapshot to what is wrong, and what to check next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from surelink.snapshot import Drops, PathState, Snapshot

RECENT = 10.0  # seconds for which a drop counts as going on
MISSED_SHARE = 0.05  # of slots, from which a path is degraded


class Health(IntEnum):
    """Also the exit status."""

    HEALTHY = 0
    DEGRADED = 1
    DOWN = 2


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    health: Health = Health.HEALTHY


def examine(snapshot: Snapshot) -> list[Finding]:
    findings = []
    any_up = any(path.state == "up" for peer in snapshot.peers for path in peer.paths)
    for peer in snapshot.peers:
        for path in peer.paths:
            found = list(_path_warnings(path))
            if path.state != "up":
                level = Health.DEGRADED if any_up else Health.DOWN
                found.insert(0, Finding(*_why_down(snapshot, path), level))
            who = f"Peer {peer.public_key[:8]}: " if len(snapshot.peers) > 1 else ""
            findings += [replace(finding, message=who + finding.message) for finding in found]
    return findings + list(_gateway_warnings(snapshot))


def examine_routes(unrouted: list[str]) -> list[Finding]:
    if not unrouted:
        return []
    message = (
        f"The route to {unrouted[0]} is gone, as when the device was down. Restart the gateway."
    )
    return [Finding("route_missing", message, Health.DEGRADED)]


def health(findings: list[Finding]) -> Health:
    return max((finding.health for finding in findings), default=Health.HEALTHY)


def _recent(drops: Drops, reason: str, within: float = RECENT) -> bool:
    return reason in drops and drops[reason].age < within


def _why_down(snapshot: Snapshot, path: PathState) -> tuple[str, str]:
    """The most telling sign comes first. Only what came after the last good cell is a sign."""
    socket = snapshot.socket
    # What the gateway as a whole has dropped points at this peer only if there is no other.
    drops = {**snapshot.drops, **path.drops} if len(snapshot.peers) == 1 else path.drops
    window = min(RECENT, path.cell_age - 0.5) if path.cell_age is not None else RECENT

    def happening(reason: str) -> bool:
        return _recent(drops, reason, window)

    if happening("wrong_psk"):
        return "wrong_psk", (
            "The peer answers, but its answer does not decrypt: the pre-shared keys differ. "
            "Check PresharedKeyFile at both ends."
        )
    if happening("unknown_peer"):
        return "unknown_peer", (
            f"Someone calls with the key {snapshot.last_stranger}, which is no "
            "PublicKey in this file. If that is the peer, correct PublicKey here."
        )
    if happening("bad_mac"):
        return "wrong_key_at_peer", (
            "Handshakes arrive that are meant for another key. The PublicKey in the "
            f"peer's file must be {snapshot.public_key}."
        )
    if happening("wrong_version") or happening("unknown_path"):
        return "incompatible", (
            "The peer speaks another wire version, or asks for a path that this end lacks. "
            "Compare the versions and the paths of both ends."
        )
    if happening("send_error"):
        return "send_error", (
            f"Sending fails: {socket.last_send_error}. Check this host's route to the peer and "
            "its firewall, and that PacketSize fits the outgoing device's MTU."
        )
    if (
        path.handshake_age is not None
        and path.handshake_age < min(window, 3)
        and path.handshakes > 1
    ):
        return "cells_lost", (
            "Handshakes succeed, but no cells arrive: the path probably cannot carry packets of "
            "this size. Lower PacketSize at both ends."
        )
    if path.initiation_age is not None and path.initiation_age < window:
        return "answers_lost", (
            "The peer's handshakes arrive and are answered, but it never goes on. Look at its "
            "status: if it receives nothing, UDP from here to there is filtered. If it does, the "
            "pre-shared keys differ or PacketSize is too large."
        )
    ours = len(snapshot.peers) == 1 or socket.last_source == path.endpoint
    if ours and socket.receive_age is not None and socket.receive_age < window:
        return "no_handshake", (
            f"Datagrams arrive from {socket.last_source}, but no handshake completes. Look at the "
            "peer's status: if it receives nothing, UDP from here to there is filtered."
        )
    if path.state == "listening":
        return "not_called", (
            f"Nothing arrives, and the peer has to call in. Check that it runs, that its Endpoint "
            f"names this host and UDP port {socket.port}, and that no firewall blocks that port."
        )
    return "no_reply", (
        f"Nothing arrives from {path.endpoint}. Look at the peer's status. If it receives nothing "
        "either, check Endpoint and ListenPort, and that no firewall blocks the port. If it does, "
        "it says why it does not answer, or else UDP from there to here is filtered."
    )


def _path_warnings(path: PathState) -> Iterator[Finding]:
    if path.missed_age is not None and path.missed_age < RECENT:
        share = path.missed_slots / (path.slots + path.missed_slots)
        yield Finding(
            "missed_slots",
            f"{share:.2%} of slots were missed, which shows on the WAN. Give the gateway more "
            "CPU time, or raise Lead.",
            Health.DEGRADED if share > MISSED_SHARE and path.slots > 10_000 else Health.HEALTHY,
        )
    if path.state == "up" and path.congestion != "off":
        if path.feedback == "unused":
            yield Finding(
                "no_feedback",
                "The peer's graph has no CongestionFeedback, so the rate is fixed. Add one there.",
            )
        elif path.feedback == "waiting" and (path.handshake_age or 0) > 3:
            yield Finding(
                "no_reports",
                "The peer reports none of our cells, so the rate is at its minimum. Check the way "
                "from here to there.",
                Health.DEGRADED,
            )
    if path.key_logging:
        yield Finding("key_log", "Session keys are being logged. Remove KeyLogFile when done.")


def _gateway_warnings(snapshot: Snapshot) -> Iterator[Finding]:
    several = len(snapshot.peers) > 1
    all_up = all(path.state == "up" for peer in snapshot.peers for path in peer.paths)
    if (several or all_up) and _recent(snapshot.drops, "send_error", 2):
        error = snapshot.socket.last_send_error
        yield Finding("send_error", f"Some sends fail: {error}.", Health.DEGRADED)
    if several and not all_up and _recent(snapshot.drops, "unknown_peer"):
        yield Finding(
            "unknown_peer",
            f"Someone calls with the key {snapshot.last_stranger}, which no peer has.",
        )
    if several and not all_up and _recent(snapshot.drops, "bad_mac"):
        yield Finding(
            "wrong_key_at_peer", f"Someone calls another key than ours, {snapshot.public_key}."
        )
    if _recent(snapshot.drops, "source_not_allowed"):
        yield Finding(
            "source_not_allowed",
            f"The peer sends packets from {snapshot.last_bad_source}, which is not in its "
            "AllowedIPs here. If that host is behind the peer, add its network.",
            Health.DEGRADED,
        )
    if _recent(snapshot.drops, "no_route"):
        yield Finding(
            "no_route",
            f"Packets for {snapshot.last_no_route} enter the tunnel, but no peer has that address. "
            "If it is behind the peer, add its network to AllowedIPs here.",
            Health.DEGRADED,
        )
    if snapshot.socket.timing_lacks:
        yield Finding(
            "timing_lacks",
            f"Strict timing lacks {snapshot.socket.timing_lacks}, so load may show in the send "
            "times. It needs CAP_SYS_NICE and two CPUs.",
        )
    if snapshot.socket.timing == "relaxed":
        yield Finding("relaxed_timing", "Timing is relaxed: load may show in the send times.")
    yield Finding(
        "not_isolated",
        "The rule is not enforced outside the tunnel: only your firewall keeps LAN hosts from "
        "reaching the WAN directly.",
    )
