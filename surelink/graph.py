"""The .click graph for a configuration."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from surelink import keys
from surelink.config import Config, PathConfig, Peer
from surelink.routing import firewall_mark
from surelink.values import format_duration, format_rate


def render(config: Config) -> str:
    lines = [
        f"// The gateway {config.name}. SurelinkPath is defined in surelink.click.",
        "require(library surelink.click);",
        "",
        _declare(
            "tun :: SurelinkTun",
            _quote(config.name),
            ADDRESSES=_list(config.addresses),
            # A default route goes in a table of its own, so that cells can avoid it.
            ROUTES=_list(network for network in config.networks if network.prefixlen > 0),
            MTU=config.mtu,
            OFFLOAD=None if config.offload else "false",
        ),
        _declare(
            "route :: SurelinkRoute", *(" ".join(map(str, p.allowed_ips)) for p in config.peers)
        ),
        _declare("keys :: SurelinkKeys", _quote(config.private_key_file)),
        _declare(
            "socket :: SurelinkSocket",
            str(config.listen_port),
            TIMING=config.timing,
            SENDER_CPU=config.sender_cpu,
            MARK=firewall_mark(config),
            OFFLOAD=None if config.offload else "false",
            LAN_DEVICES=_quote(config.name),
        ),
        "tun -> [0]route[0] -> tun;",
        "socket -> keys;",
    ]
    for index, peer in enumerate(config.peers):
        # A hot swap matches elements by name, so names come from what identifies a path.
        name = f"peer_{peer.public_key[:8].hex()}_0"
        lines += [
            "",
            _path(name, config, peer, peer.paths[0]),
            f"route[{index + 1}] -> [0]{name}[0] -> socket;",
            f"keys[{index}] -> [1]{name}[1] -> [{index + 1}]route;",
        ]
    return "\n".join(lines) + "\n"


def _path(name: str, config: Config, peer: Peer, path: PathConfig) -> str:
    return _declare(
        f"{name} :: SurelinkPath",
        RATE=format_rate(path.rate),
        SLOT=format_duration(peer.slot),
        LEAD=format_duration(config.lead),
        CONGESTION=peer.congestion,
        MIN_RATE=format_rate(path.min_rate),
        PEER=_quote(keys.encode(peer.public_key)),
        ENDPOINT=path.endpoint,
        PACKET_SIZE=path.packet_size,
        MAX_RECEIVE_RATE=path.max_receive_rate and format_rate(path.max_receive_rate),
        ECN="true" if peer.ecn else None,
        PSK_FILE=peer.preshared_key_file and _quote(peer.preshared_key_file),
        KEYLOG=config.key_log_file and _quote(config.key_log_file),
    )


def _declare(head: str, *positional: str, **keywords: object) -> str:
    arguments = [*positional, *(f"{k} {v}" for k, v in keywords.items() if v is not None)]
    line = f"{head}({', '.join(arguments)});"
    if len(line) <= 100:
        return line
    return f"{head}(\n" + ",\n".join(textwrap.indent(a, "    ") for a in arguments) + ");"


def _list(items: Iterable[object]) -> str | None:
    text = " ".join(map(str, items))
    return _quote(text) if text else None


def _quote(text: str | Path) -> str:
    """Click expands nothing between single quotes, and joins adjacent quoted parts."""
    return "'" + str(text).replace("'", "'\"'\"'").replace("\n", "'\"\\n\"'") + "'"
