"""`surelink publish`: the records by which other sites discover this one."""

import argparse
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from ppm import units
from surelink import config as configuration
from surelink.config import Config, values
from surelink.config.discovery import site_name
from surelink.config.values import Address
from surelink.discovery import admission, records
from surelink.errors import SurelinkError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--name",
        type=units.option(site_name),
        metavar="DNS_NAME",
        help="what the peers write after Discover; default: this host's name",
    )
    add(
        "--address",
        type=units.option(_address),
        action="append",
        help="at which the peers reach this site; may repeat; default: those of the uplinks",
    )
    add("--port", type=units.option(units.integer(1, 65535)), help="default: ListenPort")
    add("--key-only", action="store_true", help="for a site that only calls, and is never called")


def _address(text: str) -> Address:
    try:
        if not (address := values.local_address(text)).is_loopback:
            return address
    except ValueError:
        pass
    raise ValueError("must be an IP address that the peers can reach, such as 192.0.2.1")


def run(arguments: argparse.Namespace) -> None:
    if arguments.key_only and (arguments.address or arguments.port):
        raise SurelinkError("--key-only takes neither --address nor --port")
    config = configuration.load(arguments.file)
    if not config.has_noise:
        raise SurelinkError("every peer has Keying = ike, so this site has no key to publish")
    port = None if arguments.key_only else arguments.port or config.listen_port
    if not port and arguments.address:
        raise SurelinkError(
            "with ListenPort = 0 no peer can call this site; set one, or give --port"
        )
    print("\n".join(_lines(config, arguments.name, port, arguments.address or ())))


def _lines(
    config: Config, name: str | None, port: int | None, addresses: Sequence[Address]
) -> Iterator[str]:
    site = name or _host_name()
    is_whole = bool(name) or "." in site  # or else the zone file adds its origin
    yield f"; Add these to a signed zone. The peers write: Discover = {site}" + (
        "" if is_whole else ".ZONE"
    )
    if not port:
        yield "; There is no port, so the peers wait for this site to call."
    elif not addresses:
        addresses = _uplink_addresses(config)
        yield "; The addresses are this host's. Behind a NAT, give the outer one with --address."
    for address in addresses:
        if _is_inside(address, config):
            raise SurelinkError(f"{address} is inside the tunnel; give the address on the WAN")
    owner, key = site + "." * is_whole, admission.own_key(config)
    yield from records.lines(owner, key, int(time.time()), port, dict.fromkeys(addresses))


def _host_name() -> str:
    try:
        return site_name(socket.gethostname())
    except ValueError:
        raise SurelinkError("this host's name will not do for DNS; give --name") from None


def _is_inside(address: Address, config: Config) -> bool:
    return any(address in own.network for own in config.addresses)


def _uplink_addresses(config: Config) -> list[Address]:
    from surelink.host import devices, kernel, wanted  # netlink is slow to load

    with closing(kernel.Kernel()) as host:
        view = host.view()
    uplinks = devices.uplinks(wanted.describe(config), view)
    numbers = {link.number for link in view.links.values() if link.name in uplinks}
    found = [
        address
        for address in (entry.interface.ip for entry in view.addresses if entry.device in numbers)
        if not (address.is_link_local or address.is_loopback or _is_inside(address, config))
    ]
    if not found:
        raise SurelinkError("this host has no uplink with an address; give --address or --key-only")
    return found
