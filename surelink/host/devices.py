"""Which of the host's devices lead to the WAN, and which to the site's own LANs.

Only a device that is known to be a LAN's is trusted. Every other one is guarded as an uplink is.
"""

import re
from collections.abc import Iterable

from surelink.config import Config
from surelink.errors import SurelinkError
from surelink.host.kernel import LEASED, MAIN, UNICAST, Route, View
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.wanted import PROTOCOL, TUNNEL_GROUP, Wanted


def matches(device: str, patterns: Iterable[str]) -> bool:
    return any(device.startswith(p[:-1]) if p.endswith("*") else device == p for p in patterns)


def is_plain(device: str) -> bool:
    """Whether its name needs no quoting."""
    return bool(re.fullmatch(r"[\w.+@-]+", device, re.ASCII))


def tunnels(view: View, name: str = "") -> set[str]:
    """Those of all gateways."""
    return {name} | {link.name for link in view.links.values() if link.group == TUNNEL_GROUP}


def main_routes(view: View) -> dict[Prefix, Route]:
    """For each prefix, the one that wins."""
    routes = (r for r in view.routes if r.table == MAIN and r.protocol != PROTOCOL)
    return {route.prefix: route for route in sorted(routes, key=lambda route: -route.metric)}


def with_default_route(view: View, name: str = "") -> set[str]:
    routes = (r for r in view.routes if r.prefix.length <= 3 and r.prefix.is_default)
    found = {d for route in routes if route.protocol != PROTOCOL for d in view.devices_of(route)}
    return found - tunnels(view, name) - {"lo"}


def uplinks(wanted: Wanted, view: View) -> set[str]:
    """Those that a path names or is routed through, and those with a default route."""
    main = PrefixMap({p: route for p, route in main_routes(view).items() if route.kind == UNICAST})
    routes = filter(None, (main.get(Prefix.of(address)) for address in wanted.endpoints))
    found = {device for route in routes for device in view.devices_of(route)}
    sources = {a.device for a in view.addresses if a.interface.ip in wanted.path_sources}
    found |= {link.name for link in view.links.values() if link.number in sources}
    found |= wanted.path_devices | with_default_route(view, wanted.name)
    return found - tunnels(view, wanted.name) - {"lo"}


def addressed(view: View, static: bool = False) -> set[str]:
    """Those with more than a link-local address."""
    numbers = {a.device for a in view.addresses if a.is_global and (a.is_static or not static)}
    names = (link.name for link in view.links.values() if link.number in numbers)
    return set(filter(is_plain, names))


def lan(wanted: Wanted, view: View, ever_uplinks: set[str]) -> list[str]:
    """Names and patterns. An uplink that has lost its default route looks like a LAN, so none is
    found until some uplink is known. Nor is it one where somebody else hands out the routes."""
    if wanted.lan_devices or not ever_uplinks:
        return list(wanted.lan_devices)
    leased = {d for r in view.routes if r.protocol in LEASED for d in view.devices_of(r)}
    others = ever_uplinks | leased | tunnels(view, wanted.name) | {"lo"}
    return sorted(addressed(view, static=True) - others)


def isolated_lan(config: Config, wanted: Wanted, view: View) -> list[str]:
    """What `Isolate` takes for the LAN. Raises SurelinkError where that would be a guess."""
    if not config.isolate:
        return []
    wan = uplinks(wanted, view)
    if config.lan_devices:
        if device := next((d for d in sorted(wan) if matches(d, config.lan_devices)), None):
            raise SurelinkError(
                f"{device} is in LanDevices, but a path or a default route leaves through it; "
                "Isolate needs the LAN and the WAN on different devices"
            )
        return list(config.lan_devices)
    for peer, path in ((p, path) for p in config.peers for path in p.paths):
        if (path.has_names or peer.discover) and not (path.device or path.via):
            key = "Discover" if peer.discover else "Endpoint"
            raise SurelinkError(
                f"Isolate cannot tell which device leads to a name in {key}; name the LAN's "
                "devices with LanDevices in [Interface]"
            )
    if not wan:
        raise SurelinkError(
            "Isolate finds no default route and no route to a peer, so it cannot tell the WAN from "
            "the LAN; name the LAN's devices with LanDevices in [Interface]"
        )
    return sorted(addressed(view) - wan - {"lo", config.name})
