"""The site's own prefixes. What comes out of the tunnel for one of them must not follow the default
route to the WAN, as it would once the LAN's device is down."""

from collections.abc import Mapping

from surelink.host import devices
from surelink.host.kernel import View
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.wanted import LINK_SCOPE, Wanted

MOST = 1024  # the widest are kept
UNKNOWN_DEVICE = ""  # of one that an earlier run has left


def routed(wanted: Wanted, view: View, lan: list[str]) -> dict[Prefix, str]:
    """Those that the main table sends to a LAN now, each with its device."""
    inside = {link.name for link in view.links.values() if devices.matches(link.name, lan)}
    inside -= devices.tunnels(view, wanted.name) | {"lo"}
    link_scope = PrefixMap(dict.fromkeys(LINK_SCOPE, True))
    return {
        prefix: through[0]
        for prefix, route in devices.main_routes(view).items()
        if (through := view.devices_of(route)) and inside.issuperset(through)
        if not prefix.is_default and not link_scope.get(prefix)
    }


def remembered(
    wanted: Wanted, before: Mapping[Prefix, str], now: Mapping[Prefix, str], uplinks: set[str]
) -> dict[Prefix, str]:
    """One whose route has gone stays for as long as its device has no other, as that is an outage
    and not a renumbering."""
    working = {(name, p.version) for p, device in now.items() for name in (device, UNKNOWN_DEVICE)}
    lost = {p: d for p, d in before.items() if (d, p.version) not in working and d not in uplinks}
    found = lost | dict(now)
    exempt = PrefixMap(dict.fromkeys(wanted.bypass, True))
    outermost: list[Prefix] = []
    for prefix in sorted(p for p in found if not exempt.get(p)):
        last = outermost[-1] if outermost else None
        if not last or (last.version, last.last) < (prefix.version, prefix.first):
            outermost.append(prefix)
    return {p: found[p] for p in sorted(outermost, key=lambda prefix: prefix.length)[:MOST]}
