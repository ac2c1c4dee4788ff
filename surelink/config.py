"""A gateway's configuration, and the rules that span more than one key."""

import ipaddress
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from surelink import ini, keys, values
from surelink.errors import ConfigError, SurelinkError
from surelink.schema import Fields
from surelink.values import Endpoint, Interface, Network, format_rate

CONTROLLERS = ("delay", "loss")
DEFAULT_MIN_RATE = 200_000
MAX_PEERS = 256
MAX_PREFIXES = 4096  # of a peer
MAX_BATCHES_AHEAD = 6000  # of the sender thread's 8192
MAX_BYTES_AHEAD = 6 << 20  # of the sender thread's 8 MiB ring
LONGEST_GAP = 2  # seconds between cells; a rekey must fit well within a key's life


@dataclass(frozen=True)
class PathConfig:
    endpoint: Endpoint | None
    rate: int  # bit/s
    min_rate: int
    max_receive_rate: int | None
    packet_size: int


@dataclass(frozen=True)
class Peer:
    public_key: bytes
    preshared_key_file: Path | None
    allowed_ips: tuple[Network, ...]
    slot: int  # microseconds
    congestion: str
    ecn: bool
    paths: tuple[PathConfig, ...]


@dataclass(frozen=True)
class Config:
    name: str
    private_key_file: Path
    addresses: tuple[Interface, ...]
    listen_port: int
    mtu: int
    timing: str
    sender_cpu: int | None
    lead: int  # microseconds
    offload: bool
    key_log_file: Path | None
    peers: tuple[Peer, ...]

    @property
    def networks(self) -> list[Network]:
        """All that lies behind the peers."""
        return [network for peer in self.peers for network in peer.allowed_ips]


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,14}", name) or name in ("all", "default"):
        raise SurelinkError(
            f"{name!r} cannot name a device; use up to 15 letters, digits, - and _, as in sl0.conf"
        )
    return name


def load(path: Path) -> Config:
    interface, peer_sections = _group(path, [Fields(path, section) for section in ini.read(path)])
    private_key_file = _key_file(interface, "PrivateKeyFile")
    if not private_key_file:
        raise interface.error(
            "PrivateKeyFile",
            "[Interface] needs PrivateKeyFile; run `surelink genkey > a.key`, and name that file",
        )
    own_key = keys.read_file(private_key_file)
    peers = tuple(_peer(peer, paths, own_key) for peer, paths in peer_sections)
    longest_slot = max(peer.slot for peer in peers)
    config = Config(
        name=check_name(path.name.removesuffix(".conf")),
        private_key_file=private_key_file,
        addresses=tuple(
            dict.fromkeys(
                a for found, _ in interface.each("Address", values.interfaces) for a in found
            )
        ),
        listen_port=interface.optional("ListenPort", values.integer(1, 65535), 4500),
        mtu=interface.optional("MTU", values.integer(576, 9000), 1500),
        timing=interface.optional("Timing", values.choice("strict", "relaxed"), "strict"),
        sender_cpu=interface.optional(
            "SenderCpu", values.integer(0, (os.cpu_count() or 1) - 1), None
        ),
        lead=interface.optional("Lead", values.duration(100, 200_000), max(2000, longest_slot)),
        offload=interface.optional("Offload", values.boolean, True),
        key_log_file=_file(interface, "KeyLogFile"),
        peers=peers,
    )
    _check_peers(config, peer_sections)
    _check_interface(config, interface)
    return config


def _group(path: Path, sections: list[Fields]) -> tuple[Fields, list[tuple[Fields, list[Fields]]]]:
    interfaces = [section for section in sections if section.name == "Interface"]
    if not interfaces:
        raise ConfigError(path, 1, "there is no [Interface] section; add one")
    if len(interfaces) > 1:
        raise ConfigError(
            path, interfaces[1].line, "a second [Interface]; give it a file of its own"
        )
    peers: list[tuple[Fields, list[Fields]]] = []
    for section in sections:
        if section.name == "Peer":
            if len(peers) == MAX_PEERS:
                problem = f"over {MAX_PEERS} peers; split them over several files and ports"
                raise ConfigError(path, section.line, problem)
            peers.append((section, []))
        elif section.name == "Path":
            if not peers:
                raise ConfigError(path, section.line, "move this [Path] below its [Peer]")
            peers[-1][1].append(section)
    if not peers:
        raise ConfigError(path, sections[-1].line, "there is no [Peer] section; add one")
    return interfaces[0], peers


def _file(fields: Fields, key: str) -> Path | None:
    name: str | None = fields.optional(key, str, None)
    if name and len(name) > 2 and name[0] == name[-1] == '"':
        name = name[1:-1]
    return Path(os.path.abspath(fields.path.parent / name)) if name else None


def _key_file(fields: Fields, key: str) -> Path | None:
    path = _file(fields, key)
    if path is None:
        return None
    if re.fullmatch(r"[A-Za-z0-9+/]{43}=", fields.optional(key, str, "")):
        raise fields.error(key, f"{key} looks like a key; put it in a file, and name that file")
    try:
        if path.exists() and not path.is_file():
            raise fields.error(key, f"{key}: {path} is not a regular file; name the key's file")
        keys.read_file(path)
    except OSError as error:
        fix = "; create it with `surelink genkey`" if isinstance(error, FileNotFoundError) else ""
        raise fields.error(key, f"{key}: cannot read {path}: {error.strerror}{fix}") from None
    except ValueError as error:
        raise fields.error(
            key, f"{key}: {path} {error}, as `surelink genkey` prints them"
        ) from None
    return path


def _peer(fields: Fields, path_sections: list[Fields], own_key: bytes) -> Peer:
    public_key = fields.required("PublicKey", values.public_key, "<the other end's public key>")
    if public_key in (own_key, keys.public_key(own_key)):
        raise fields.error("PublicKey", "PublicKey is this end's own key; give the other end's")

    # Each path: its endpoint, the section that describes it, and its line.
    found: list[tuple[Endpoint | None, Fields, int]] = [
        (endpoint, fields, line) for endpoint, line in fields.each("Endpoint", values.endpoint)
    ]
    found += [(s.optional("Endpoint", values.endpoint, None), s, s.line) for s in path_sections]
    if len(found) > 1:
        problem = "several paths are not in this version; keep one Endpoint or one [Path]"
        raise ConfigError(fields.path, found[1][2], problem)
    endpoint, section, _ = found[0] if found else (None, fields, 0)

    peer = Peer(
        public_key=public_key,
        preshared_key_file=_key_file(fields, "PresharedKeyFile"),
        allowed_ips=_allowed_ips(fields),
        slot=fields.optional("Slot", values.duration(50, 100_000), 1000),
        congestion=fields.optional("Congestion", values.choice(*CONTROLLERS, "off"), "delay"),
        ecn=fields.optional("ECN", values.boolean, False),
        paths=(_path(endpoint, section, fields),),
    )
    if peer.ecn and peer.congestion == "off":
        raise fields.error("ECN", "ECN needs congestion control to answer its marks; remove one")
    return peer


def _allowed_ips(fields: Fields) -> tuple[Network, ...]:
    networks = [n for found, _ in fields.each("AllowedIPs", values.networks) for n in found]
    if not networks:
        raise fields.error(
            "AllowedIPs", "[Peer] needs AllowedIPs; add a line such as AllowedIPs = 10.2.0.0/24"
        )
    if len(networks) > MAX_PREFIXES:
        raise fields.error("AllowedIPs", f"AllowedIPs has over {MAX_PREFIXES} prefixes; merge some")
    return tuple(dict.fromkeys(networks))


def _path(endpoint: Endpoint | None, own: Fields, peer: Fields) -> PathConfig:
    def where(key: str) -> Fields:
        return own if own.has(key) else peer

    def inherited(key: str, read: Callable[[str], int], default: int) -> int:
        return own.optional(key, read, peer.optional(key, read, default))

    size = inherited("PacketSize", values.packet_size, 1400)
    cap = inherited("MaxReceiveRate", values.rate, 0)
    rate = inherited("Rate", values.rate, 0) or peer.required("Rate", values.rate, "10Mbps")
    min_rate = inherited("MinRate", values.rate, DEFAULT_MIN_RATE)
    if min_rate > rate and where("MinRate").has("MinRate") and where("MinRate") is where("Rate"):
        raise where("MinRate").error("MinRate", "MinRate is above Rate; lower it")
    for key, value in (("Rate", rate), ("MinRate", min_rate), ("MaxReceiveRate", cap or rate)):
        if size * 8 > value * LONGEST_GAP:
            raise where(key).error(
                key,
                f"{key} leaves over {LONGEST_GAP} s between cells; raise it to "
                f"{format_rate(size * 8 // LONGEST_GAP)}, or lower PacketSize",
            )
    return PathConfig(endpoint, rate, min(min_rate, rate), cap or None, size)


def _check_peers(config: Config, sections: list[tuple[Fields, list[Fields]]]) -> None:
    owners: dict[bytes | Network, int] = {}  # the line of the peer that has a key or a prefix
    networks = set(config.networks)
    bytes_ahead = batches_ahead = 0
    for peer, (fields, path_sections) in zip(config.peers, sections, strict=True):
        if (line := owners.setdefault(peer.public_key, fields.line)) != fields.line:
            raise fields.error(
                "PublicKey", f"the [Peer] on line {line} has this key; merge the two"
            )
        for network in peer.allowed_ips:
            if (line := owners.setdefault(network, fields.line)) != fields.line:
                raise fields.error(
                    "AllowedIPs", f"the [Peer] on line {line} has {network} too; keep it in one"
                )
        section = path_sections[0] if path_sections else fields
        for path in peer.paths:
            _check_no_loop(path.endpoint, networks, section)
            ahead = path.rate * (peer.slot + config.lead) // 8_000_000
            bytes_ahead += ahead
            batches_ahead += 1 + min(config.lead // peer.slot, ahead // path.packet_size)
            if bytes_ahead > MAX_BYTES_AHEAD or batches_ahead > MAX_BATCHES_AHEAD:
                raise (section if section.has("Rate") else fields).error(
                    "Rate", "too many cells would be sealed ahead; lower Rate, Slot or Lead"
                )


def _check_no_loop(endpoint: Endpoint | None, networks: set[Network], fields: Fields) -> None:
    if endpoint is None:
        return
    host = ipaddress.ip_network(endpoint.address)
    for length in range(1, host.prefixlen + 1):
        if (network := host.supernet(new_prefix=length)) in networks:
            raise fields.error(
                "Endpoint",
                f"Endpoint {endpoint.address} is in AllowedIPs {network}, so the tunnel would run "
                "through itself; narrow the prefix, or use 0.0.0.0/0 or ::/0 for a full tunnel",
            )


def _check_interface(config: Config, fields: Fields) -> None:
    uses_ipv6 = any(entry.version == 6 for entry in (*config.addresses, *config.networks))
    if uses_ipv6 and config.mtu < 1280:
        raise fields.error("MTU", "MTU is too small for IPv6; raise it to 1280")
    if config.sender_cpu is not None and config.timing != "strict":
        raise fields.error("SenderCpu", "SenderCpu needs Timing = strict; remove one of the two")
    if log := config.key_log_file:
        secrets = (config.private_key_file, *(peer.preshared_key_file for peer in config.peers))
        taken = [os.path.realpath(path) for path in (fields.path, *secrets) if path]
        if os.path.realpath(log) in taken:
            raise fields.error("KeyLogFile", f"KeyLogFile would damage {log}; name another file")
        if not os.path.isdir(log.parent):
            raise fields.error(
                "KeyLogFile", f"KeyLogFile: there is no folder {log.parent}; create it"
            )
