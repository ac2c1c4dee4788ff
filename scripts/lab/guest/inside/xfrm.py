"""Installs IP-TFS SAs by netlink, since `ip xfrm` has no word for that mode.

The numbers and layouts are those of <linux/xfrm.h> on x86-64. The outer packets are ESP in UDP
over IPv4, with the same port at both ends.
"""

from __future__ import annotations

import ipaddress
import os
import socket
import struct

_NETLINK_XFRM, _REQUEST_WITH_ACK = 6, 5
_NEW_SA, _NEW_POLICY = 0x10, 0x13
_ENCAP, _TEMPLATE, _AEAD, _SA_DIRECTION, _PACKET_SIZE = 4, 5, 18, 33, 41
_SA_IN, _SA_OUT = 1, 2
_POLICY_IN, _POLICY_OUT, _POLICY_FORWARD = 0, 1, 2
_MODE_IPTFS, _ANY_INNER_FAMILY = 5, 32
_UDP_ENCAP, _ESP_IN_UDP = 100, 2
_REQID, _ICV_BITS, _REPLAY_WINDOW = 1, 128, 32
# No limit on bytes, packets or time, and then the use so far.
_LIFETIMES = b"\xff" * 32 + bytes(32) + bytes(32)


def accept_esp(port: int) -> None:
    """The kernel takes ESP out of UDP only while a socket asks it to, so this one stays open."""
    holder = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    holder.setsockopt(socket.IPPROTO_UDP, _UDP_ENCAP, _ESP_IN_UDP)
    holder.bind(("", port))
    holder.detach()


def install_sa(
    outbound: bool,
    source: str,
    destination: str,
    port: int,
    spi: int,
    key: str,
    flows: list[tuple[str, str]],
    packet_size: int = 0,
) -> None:
    """Adds an SA, and policies that send each flow through it.

    `key` is AES-GCM's key and salt in hexadecimal. A flow is a source and a destination prefix.
    `packet_size` is the most that an outer packet may have; 0 leaves that to the path's MTU.
    """
    secret = bytes.fromhex(key)
    _request(
        _NEW_SA,
        struct.pack("56x24s16s", _identity(destination, spi), socket.inet_aton(source)),
        _LIFETIMES,
        struct.pack(
            "=16xIHBBB7x",
            *(_REQID, socket.AF_INET, _MODE_IPTFS),
            *(0 if outbound else _REPLAY_WINDOW, _ANY_INNER_FAMILY),
        ),
        _attribute(
            _AEAD, struct.pack("64sII", b"rfc4106(gcm(aes))", 8 * len(secret), _ICV_BITS) + secret
        ),
        _attribute(_ENCAP, struct.pack("H", _ESP_IN_UDP) + struct.pack("!HH18x", port, port)),
        _attribute(_SA_DIRECTION, bytes([_SA_OUT if outbound else _SA_IN])),
        _attribute(_PACKET_SIZE, struct.pack("I", packet_size)) if packet_size else b"",
    )
    template = struct.pack(
        "=24sH2x16sIB3x12s",
        *(_identity(destination, 0), socket.AF_INET, socket.inet_aton(source)),
        *(_REQID, _MODE_IPTFS, b"\xff" * 12),  # any algorithms
    )
    for flow in flows:
        for direction in (_POLICY_OUT,) if outbound else (_POLICY_IN, _POLICY_FORWARD):
            policy = _selector(*flow) + _LIFETIMES + struct.pack("8xB7x", direction)
            _request(_NEW_POLICY, policy, _attribute(_TEMPLATE, template))


def _identity(destination: str, spi: int) -> bytes:
    return struct.pack("!16sIB3x", socket.inet_aton(destination), spi, socket.IPPROTO_ESP)


def _selector(source: str, destination: str) -> bytes:
    origin, target = ipaddress.ip_network(source), ipaddress.ip_network(destination)
    return struct.pack(
        "=16s16s8xHBB12x",
        *(target.network_address.packed, origin.network_address.packed),
        socket.AF_INET if target.version == 4 else socket.AF_INET6,
        *(target.prefixlen, origin.prefixlen),
    )


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _request(kind: int, *parts: bytes) -> None:
    body = b"".join(parts)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_XFRM) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(body), kind, _REQUEST_WITH_ACK) + body)
        (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
    if error:
        what = "an SA" if kind == _NEW_SA else "a policy"
        raise OSError(-error, f"the kernel refuses {what}: {os.strerror(-error)}")
