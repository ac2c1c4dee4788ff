"""A gateway's configuration, and its limits."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from surelink.config.hopping import Hopping
from surelink.config.limits import Cap
from surelink.config.peers import Peer
from surelink.config.values import Address, Interface, Network
from surelink.errors import Note, SurelinkError

MAX_PEERS = 1024
MAX_PATHS, MAX_PREFIXES = 2048, 131_072  # of all peers
MAX_LISTED = 4096  # in one of the lists of [Interface]
MAX_ORIGINS = 128  # different pairs of Device and LocalAddress
MAX_BATCHES_AHEAD = 6000  # of the sender thread's 8192
MAX_BYTES_AHEAD = 6 << 20  # of the sender thread's 8 MiB ring
UNPADDED_OVERHEAD = 85  # IPv6, UDP, ESP and the sampler's trailer


@dataclass(frozen=True)
class Config:
    name: str
    private_key_file: Path
    addresses: tuple[Interface, ...]
    listen_port: int  # zero for any that is free
    mtu: int
    timing: str
    sender_cpu: int | None
    keep_busy: bool
    jitter: int | None  # microseconds; none leaves it to the timing
    lead: int  # microseconds
    offload: bool
    key_log_file: Path | None
    monitor: bool
    isolate: bool
    lan_devices: tuple[str, ...]  # names, or their beginnings and a star; none to find them
    peers: tuple[Peer, ...]
    resolvers: tuple[Address, ...] = ()  # none for the system's
    metrics: tuple[str, int] | None = None  # the address and port
    inline_keys: dict[str, bytes] = field(default_factory=dict, repr=False)  # by file name
    file: Path | None = field(default=None, compare=False)
    notes: tuple[Note, ...] = field(default=(), compare=False)
    table: int | Literal["auto", "off"] = "auto"
    fw_mark: int | None = None  # none for the usual one
    bypass: tuple[Network, ...] = ()
    protect: tuple[Network, ...] = ()
    dns: tuple[Address | str, ...] = ()  # name servers, and domains to search
    trust_anchors: tuple[str, ...] = ()  # DS and DNSKEY records
    copied_key_files: tuple[Path, ...] = ()  # whose keys have been added to the inline ones
    rate: int | None = None  # bit/s, of all paths together
    threads: int = 1
    hopping: Hopping | None = None
    tls_port: int | None = None  # the TCP port on which it listens

    @property
    def follows_routes(self) -> bool:
        """Whether the kernel's routes pick the peer, among those that AllowedIPs allows."""
        return self.table == "off"

    @property
    def discovered(self) -> list[str]:
        """The DNS names of the peers that have one."""
        return [peer.discover for peer in self.peers if peer.discover]

    @property
    def has_noise(self) -> bool:
        """Whether any peer is keyed by our own handshake. Otherwise there may be no private key."""
        return not all(peer.ike for peer in self.peers)

    @property
    def networks(self) -> list[Network]:
        """All that lies behind the peers."""
        return [network for peer in self.peers for network in peer.allowed_ips]

    @property
    def routed(self) -> list[Network]:
        """The device's subnets, and all of the peers' networks but default routes."""
        subnets = (address.network for address in self.addresses)
        return [network for network in (*self.networks, *subnets) if network.prefixlen > 0]

    @cached_property
    def peers_by_key(self) -> dict[bytes, Peer]:
        return {key: peer for peer in self.peers for key in peer.public_keys}

    @property
    def packages(self) -> list[str]:
        return sorted({peer.package for peer in self.peers if peer.package and peer.padding})

    @property
    def caps(self) -> list[Cap]:
        of_paths = (path.cap for peer in self.peers for path in peer.paths)
        return [cap for cap in (*(peer.cap for peer in self.peers), *of_paths) if cap]


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,14}", name) or name in ("all", "default"):
        raise SurelinkError(
            f"{name!r} cannot name a device; use up to 15 letters, digits, - and _, as in sl0.conf"
        )
    return name
