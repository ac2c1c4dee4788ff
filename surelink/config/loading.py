"""From a .conf file to a Config."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ppm import units
from surelink import keys
from surelink.config import (
    discovery,
    files,
    hopping,
    ini,
    keying,
    rules,
    threads,
    timing,
    uplink,
    values,
)
from surelink.config.mistakes import Mistakes
from surelink.config.peers import read_peer
from surelink.config.schema import Fields
from surelink.config.settings import (
    MAX_LISTED,
    MAX_PATHS,
    MAX_PEERS,
    MAX_PREFIXES,
    Config,
    check_name,
)
from surelink.errors import ConfigError, Note

_TOO_MANY = f"over {MAX_PEERS} peers or {MAX_PATHS} paths; split them over several files and ports"


def load(path: Path, data: bytes | None = None) -> Config:
    """Raises one ConfigError for all of the file's mistakes. `data` stands for its content."""
    mistakes, config = Mistakes(), None
    with mistakes.collected():
        config = _read(path, data, mistakes)
    mistakes.raise_all()
    assert config
    return config


def _sections(
    path: Path, data: bytes | None, notes: list[Note], mistakes: Mistakes
) -> Iterator[Fields]:
    for section in ini.read(path, mistakes=mistakes, data=data):
        with mistakes.collected():
            yield Fields(path, section, notes, mistakes)


def _private_key(
    interface: Fields, inline_keys: dict[str, bytes], needed: bool
) -> tuple[Path, bytes]:
    if private := files.secret(interface, "PrivateKey", "inline-private.key", inline_keys):
        return private
    if needed and not any(
        interface.optional(key, str, "") for key in ("PrivateKey", "PrivateKeyFile")
    ):
        interface.refuse(
            "PrivateKeyFile",
            "[Interface] needs PrivateKeyFile; run `surelink genkey > a.key`, and name that file",
        )
    return Path(), keys.generate()


def _read(path: Path, data: bytes | None, mistakes: Mistakes) -> Config:
    notes: list[Note] = []
    inline_keys: dict[str, bytes] = {}
    interface, peer_sections = _group(path, _sections(path, data, notes, mistakes))
    _check_sizes(interface, peer_sections)
    has_noise = not all(keying.uses_ike(fields) for fields, _ in peer_sections)
    private_key_file, own_key = _private_key(interface, inline_keys, has_noise)
    rate = interface.optional("Rate", units.rate, 0)
    usual = uplink.usual_rate(interface, rate)
    peers = tuple(
        read_peer(own, paths, own_key, inline_keys, usual) for own, paths in peer_sections
    )
    mode = interface.optional("Timing", values.choice("strict", "relaxed"), "strict")
    jitter = interface.optional("Jitter", values.duration_or_off(1, 10_000), None)
    if mode == "strict":
        peers = tuple(
            replace(peer, slot=timing.default_slot(peer.streams, jitter))
            if not fields.has("Slot")
            else peer
            for peer, (fields, _) in zip(peers, peer_sections, strict=True)
        )
    monitor = interface.optional("Monitor", values.boolean, True)
    if monitor:  # whoever else chooses the modes does it by their numbers
        peers = tuple(
            replace(peer, budget=replace(peer.budget, fine=True)) if peer.budget else peer
            for peer in peers
        )
    lead = timing.default_lead(mode == "strict", [peer.slot for peer in peers for _ in peer.paths])
    if mode == "relaxed" and not jitter and all(peer.padding for peer in peers):
        lead = 0 if timing.are_sparse([s for peer in peers for s in peer.streams]) else lead
    port = interface.optional("ListenPort", units.integer(0, 65535), 4500)
    config = Config(
        name=check_name(path.name.removesuffix(".conf")),
        private_key_file=private_key_file,
        addresses=interface.listed("Address", values.interfaces),
        listen_port=port,
        mtu=interface.optional(
            "MTU", units.integer(576, 9000), min(1500, rules.largest_mtu(peers))
        ),
        timing=mode,
        sender_cpu=interface.optional(
            "SenderCpu", units.integer(0, (os.cpu_count() or 1) - 1), None
        ),
        keep_busy=interface.optional("KeepBusy", values.boolean, True),
        jitter=jitter,
        lead=interface.optional("Lead", values.duration_or_off(100, 200_000), lead),
        offload=interface.optional("Offload", values.boolean, True),
        key_log_file=files.file(interface, "KeyLogFile"),
        monitor=monitor,
        isolate=interface.optional("Isolate", values.boolean, False),
        lan_devices=interface.listed("LanDevices", values.device_patterns),
        peers=peers,
        resolvers=interface.listed("Resolver", values.addresses),
        metrics=interface.optional("Metrics", values.metrics, None),
        inline_keys=inline_keys,
        file=path,
        table=interface.optional("Table", values.routing_table, "auto"),
        fw_mark=interface.optional("FwMark", values.firewall_mark, None),
        bypass=interface.listed("Bypass", values.networks),
        protect=interface.listed("Protect", values.networks),
        dns=interface.listed("DNS", values.dns_entries),
        trust_anchors=discovery.read_anchors(interface),
        rate=rate or None,
        threads=interface.optional("Threads", units.integer(1, threads.MOST), 1),
        hopping=hopping.read(interface, peers, port),
        tls_port=interface.optional("TlsPort", units.integer(1, 65535), None),
    )
    rules.check(config, interface, peer_sections, keys.public_key(own_key))
    return replace(config, notes=tuple(sorted(notes)))


def _group(path: Path, found: Iterable[Fields]) -> tuple[Fields, list[tuple[Fields, list[Fields]]]]:
    sections = list(islice(found, 2 + MAX_PEERS + MAX_PATHS))
    interfaces = [section for section in sections if section.name == "Interface"]
    if len(sections) > 1 + MAX_PEERS + MAX_PATHS:
        raise ConfigError(path, sections[-1].line, _TOO_MANY)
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
                raise ConfigError(path, section.line, _TOO_MANY)
            peers.append((section, []))
        elif section.name == "Path":
            if not peers:
                raise ConfigError(path, section.line, "move this [Path] below its [Peer]")
            section.parent = peers[-1][0]
            peers[-1][1].append(section)
    if not peers:
        raise ConfigError(
            path, sections[-1].line, "there is no [Peer] section; add one with `surelink add-peer`"
        )
    return interfaces[0], peers


def _check_sizes(interface: Fields, peers: list[tuple[Fields, list[Fields]]]) -> None:
    for key in ("Address", "LanDevices", "Resolver", "Bypass", "Protect", "DNS"):
        interface.limit(key, MAX_LISTED)
    prefixes = paths = 0
    for fields, path_sections in peers:
        prefixes += fields.limit("AllowedIPs", MAX_PREFIXES - prefixes)
        if (paths := paths + len(path_sections) + len(fields.each("Endpoint", str))) > MAX_PATHS:
            raise ConfigError(fields.path, fields.line, _TOO_MANY)
