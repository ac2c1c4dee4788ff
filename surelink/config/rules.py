"""The rules of a .conf file that span more than one key."""

import os
import sys
from collections import Counter
from collections.abc import Iterable

from ppm import units
from surelink.config import (
    discovery,
    files,
    keying,
    naming,
    threads,
    tls_rules,
    uplink,
)
from surelink.config.peers import PathConfig, Peer
from surelink.config.schema import Fields
from surelink.config.settings import (
    MAX_BATCHES_AHEAD,
    MAX_BYTES_AHEAD,
    MAX_ORIGINS,
    MAX_PATHS,
    UNPADDED_OVERHEAD,
    Config,
)
from surelink.config.values import Endpoint, Interface, Network


def check(
    config: Config,
    interface: Fields,
    peer_sections: list[tuple[Fields, list[Fields]]],
    own_key: bytes,
) -> None:
    """`own_key` is the public one. Mistakes and warnings go to the sections' fields."""
    own_sections = [fields for fields, _ in peer_sections]
    if config.timing == "strict" and not config.lead:
        interface.refuse("Lead", "without a Lead, load shows; raise it, or set Timing = relaxed")
    if config.rate:
        uplink.check(config.rate, interface, config.peers, own_sections)
    _check_discovery(config, interface, own_sections)
    _check_peers(config, peer_sections)
    described = list(zip(config.peers, own_sections, strict=True))
    naming.check_distinct((peer.name, own) for peer, own in described)
    keying.check_ike_peers([(peer.allowed_ips, own) for peer, own in described if peer.ike])
    note_prefixes = _note_nameless if config.follows_routes else _note_overlaps
    note_prefixes(config, own_sections)
    _check_paths(config, own_key)
    _check_usage_files(config, own_sections)
    _check_interface(config, interface)
    metrics_port = config.metrics[1] if config.metrics else None
    tls_rules.check(interface, config.peers, config.tls_port, config.threads, metrics_port)
    _note_routing(config, interface)


def _note_overlaps(config: Config, sections: list[Fields]) -> None:
    """Between peers. Beside a default route, it is what the operator meant."""
    owned = [
        ((network.version, int(network.network_address), network.prefixlen), network, fields)
        for peer, fields in zip(config.peers, sections, strict=True)
        for network in peer.allowed_ips
        if network.prefixlen > 0
    ]
    around: list[tuple[Network, Fields]] = []
    noted = set()
    for _, network, fields in sorted(owned, key=lambda entry: entry[0]):
        while around and network.network_address not in around[-1][0]:
            around.pop()
        if around and around[-1][1] is not fields and fields.line not in noted:
            noted.add(fields.line)
            fields.warn(
                "AllowedIPs",
                f"{network} overlaps {around[-1][0]} of the [Peer] on line {around[-1][1].line}, "
                "which can neither reach nor use those addresses; the longer prefix wins",
            )
        around.append((network, fields))


def _note_nameless(config: Config, sections: list[Fields]) -> None:
    """A route names a peer by an address that is its alone. IPv6 has link-local ones for that."""
    listed = Counter(config.networks)
    for peer, fields in zip(config.peers, sections, strict=True):
        counts = [listed[network] for network in peer.allowed_ips if network.version == 4]
        if counts and min(counts) > 1:
            fields.warn(
                "AllowedIPs",
                "other peers have all of these IPv4 prefixes too, so no IPv4 gateway stands for "
                "this one; add its Address",
            )


def _check_peers(config: Config, sections: list[tuple[Fields, list[Fields]]]) -> None:
    owners: dict[bytes | Network, int] = {}  # the line of the peer that has a key or a prefix
    bytes_ahead = batches_ahead = 0
    longest = max(peer.slot for peer in config.peers) + config.lead
    most_ahead = config.rate * longest // 8_000_000 if config.rate else sys.maxsize
    sizes = [path.packet_size for peer in config.peers for path in peer.paths]
    most_batches = len(sizes) + most_ahead // min(sizes)
    for peer, (fields, _) in zip(config.peers, sections, strict=True):
        line = min(owners.setdefault(key, fields.line) for key in peer.public_keys)
        if line != fields.line and not peer.ike:
            key, what = ("Discover", "name") if peer.discover else ("PublicKey", "key")
            fields.refuse(key, f"the [Peer] on line {line} has this {what}; merge the two")
        if peer.monitor.standby_rate and any(other.budget for other in config.peers):
            fields.refuse(
                "StandbyRate",
                "StandbyRate would let the monitor change rates outside LeakBudget; remove one",
            )
        for network in () if config.follows_routes else peer.allowed_ips:
            if (line := owners.setdefault(network, fields.line)) != fields.line:
                fields.refuse(
                    "AllowedIPs",
                    f"the [Peer] on line {line} has {network} too; keep it in one, or let routes "
                    "choose with Table = off",
                )
        for path in (path for path in peer.paths if peer.padding and not path.via):
            rate = min(path.rate, config.rate or path.rate)
            ahead = rate * (peer.slot + config.lead) // 8_000_000
            bytes_ahead = min(bytes_ahead + ahead, most_ahead)
            batches_ahead += 1 + min(config.lead // peer.slot, ahead // path.packet_size)
            if (
                bytes_ahead > MAX_BYTES_AHEAD
                or min(batches_ahead, most_batches) > MAX_BATCHES_AHEAD
            ):
                raise (path.section if path.section.has("Rate") else fields).error(
                    "Rate", "too many cells would be sealed ahead; lower Rate, Slot or Lead"
                )


def _check_discovery(config: Config, interface: Fields, sections: list[Fields]) -> None:
    most = discovery.MAX_DISCOVERED
    for fields in [fields for fields in sections if fields.has("Discover")][most : most + 1]:
        fields.refuse("Discover", f"over {most} peers have Discover; split them over several files")
    if config.trust_anchors and not config.discovered:
        interface.warn(
            "TrustAnchorFile",
            "TrustAnchorFile is only for Discover; names in Endpoint are not validated",
        )


def _check_paths(config: Config, own_key: bytes) -> None:
    origins = set()
    for count, (peer, path) in enumerate((p, path) for p in config.peers for path in p.paths):
        if path.device or path.local_address:
            origins.add((path.device, path.local_address))
        if count == MAX_PATHS or len(origins) > MAX_ORIGINS:
            raise path.section.error(
                "Endpoint",
                f"over {MAX_PATHS} paths, or {MAX_ORIGINS} devices and local addresses; split them "
                "over several files and ports",
            )
        if path.device == config.name:
            path.section.refuse("Device", "Device is the tunnel itself; name a WAN device")
        if path.via:
            _check_relayed(config, peer, path, own_key)
        else:
            for target in path.targets:
                if isinstance(target, Endpoint):
                    _check_outside(path, target, config.addresses)


def _check_usage_files(config: Config, sections: list[Fields]) -> None:
    taken = {config.key_log_file}
    for peer, own in zip(config.peers, sections, strict=True):
        for cap, fields in ((peer.cap, own), *((path.cap, path.section) for path in peer.paths)):
            if cap and cap.file:
                if cap.file in taken:
                    fields.refuse("UsageFile", "UsageFile is in use above; name another")
                taken.add(cap.file)


def _check_relayed(config: Config, peer: Peer, path: PathConfig, own_key: bytes) -> None:
    relay = config.peers_by_key.get(path.via or b"")
    if not relay or relay is peer:
        path.section.refuse(
            "Via", "Via must start with the PublicKey of another [Peer] in this file"
        )
        return
    further = (
        config.peers_by_key[k].public_key if k in config.peers_by_key else k
        for k in path.further_relays
    )
    chain = (own_key, relay.public_key, *further, peer.public_key)
    if len(set(chain)) < len(chain):
        path.section.refuse("Via", "Via names a gateway twice, or one of the two ends; remove it")
    if relay.dispersion or relay.sharing.bond:
        key = "Disperse" if relay.dispersion else "Bond"
        path.section.refuse("Via", f"the peer in Via has {key}, so it cannot relay")
    if all(hop.via for hop in relay.paths):
        path.section.refuse("Via", "the peer in Via has no path without Via; give it one")
    versions = [a.version for a in config.addresses]
    if not versions or (path.endpoint and path.endpoint.address.version not in versions):
        path.section.refuse(
            "Via", "Via needs an Address in [Interface], of the Endpoint's IP version; add one"
        )
    if path.endpoint and path.endpoint.address in (own.ip for own in config.addresses):
        path.section.refuse("Endpoint", "Endpoint is this end's own Address; give the peer's")
    if not relay.padding and path.packet_size + path.chain_overhead > largest_mtu([relay]):
        fits = (largest_mtu([relay]) - path.chain_overhead) // 4 * 4
        path.section.refuse("Via", f"the peer in Via is unpadded; lower PacketSize to {fits}")
    elif path.further_relays and path.packet_size + path.chain_overhead > config.mtu:
        needed = path.packet_size + path.chain_overhead
        path.section.warn("Via", f"the relays need an MTU of {needed}, or else lower PacketSize")


def largest_mtu(peers: Iterable[Peer]) -> int:
    """Without padding, nothing cuts an inner packet in two."""
    sizes = [path.packet_size for peer in peers if not peer.padding for path in peer.paths]
    return min(sizes) - UNPADDED_OVERHEAD if sizes else 9000


def _check_outside(path: PathConfig, endpoint: Endpoint, addresses: Iterable[Interface]) -> None:
    if own := next(
        (a for a in addresses if endpoint.address in a.network and not path.device), None
    ):
        path.section.refuse(
            "Endpoint",
            f"Endpoint {endpoint.address} is in the subnet of Address {own}, so the tunnel would "
            "run through itself; give the peer's address on the WAN",
        )


def _check_interface(config: Config, fields: Fields) -> None:
    uses_ipv6 = any(entry.version == 6 for entry in (*config.addresses, *config.networks))
    needed = max(config.mtu, 1280 if uses_ipv6 else 576)
    if needed > largest_mtu(config.peers):
        size = (needed + UNPADDED_OVERHEAD + 3) // 4 * 4
        fields.refuse(
            "MTU",
            f"with Padding = off, an MTU of {needed} needs a PacketSize of {size}; raise that"
            + (", or remove MTU" if fields.has("MTU") else ""),
        )
    if uses_ipv6 and config.mtu < 1280:
        fields.refuse("MTU", "MTU is too small for IPv6; raise it to 1280")
    if config.threads > 1 and config.rate:
        fields.refuse("Threads", "one thread must divide the Rate of [Interface]; remove one")
    if config.threads > 1 and any(peer.ike for peer in config.peers):
        fields.refuse("Threads", "Keying = ike needs Threads = 1, since charon chooses the SPIs")
    if config.threads > (usable := threads.most_in_use(config.peers)):
        fields.warn("Threads", f"a peer has one thread, so these peers can use only {usable}")
    if config.sender_cpu is not None and config.timing != "strict":
        fields.refuse("SenderCpu", "SenderCpu needs Timing = strict; remove one of the two")
    if config.keep_busy and fields.has("KeepBusy") and config.timing != "strict":
        fields.refuse("KeepBusy", "KeepBusy needs Timing = strict; remove one of the two")
    if any(address.ip.is_multicast or address.ip.is_unspecified for address in config.addresses):
        fields.refuse("Address", "Address must be a host's, such as 10.9.0.1/24")
    if config.metrics and not config.monitor:
        fields.refuse("Metrics", "Metrics come from the monitor; remove Monitor = false")
    shortest_slot = min(peer.slot for peer in config.peers)
    if config.jitter and config.jitter * 8 > shortest_slot:
        most = units.format_duration(shortest_slot // 8)
        fields.refuse("Jitter", f"Jitter may be an eighth of Slot; lower it to {most}")
    if log := config.key_log_file:
        shared = (file for peer in config.peers for file in peer.preshared_key_files)
        secrets = (config.private_key_file, *shared)
        taken = [os.path.realpath(path) for path in (fields.path, *secrets) if path]
        if os.path.realpath(log) in taken:
            fields.refuse("KeyLogFile", f"KeyLogFile would damage {log}; name another file")
        if os.path.isfile(log):
            files.warn_if_readable(fields, "KeyLogFile", log)
        if not os.path.isdir(log.parent):
            fields.refuse("KeyLogFile", f"KeyLogFile: there is no folder {log.parent}; create it")


def _note_routing(config: Config, fields: Fields) -> None:
    if config.table == "off" and not config.protect:
        fields.warn("Table", "with Table = off, nothing is guarded; list the prefixes in Protect")
    if isinstance(config.table, int):
        fields.warn(
            "Table",
            "unlike wg-quick, Surelink adds a rule that sends all traffic through this table; "
            "for rules of your own, write Table = off",
        )
    if config.bypass and config.isolate:
        fields.warn("Bypass", "Bypass opens no way to the WAN while Isolate is on")
