"""How a gateway's own DNS queries go beside the tunnel: to which servers, and by which sockets."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from surelink.host.resolver import RECORDS, SERVER_FILES, servers_in

BEHIND_STUB = Path("/run/NetworkManager/no-stub-resolv.conf")


def system_file() -> Path:
    return next(filter(Path.exists, SERVER_FILES), SERVER_FILES[-1])


def choose(named: Sequence[str], of_tunnel: Sequence[str], before: Sequence[str]) -> list[str]:
    """From those `named` in Resolver, those that DNS has made the host's, and those that the host
    had `before` that. Call it afresh each time, since a new network brings new servers."""
    if named:
        return list(named)
    found = _beside_tunnel(of_tunnel, before) if of_tunnel else servers_in([system_file()])
    if all(server.startswith(("127.", "::1")) for server in found):
        # A stub's own queries have no mark, so a full tunnel would shut them out.
        return servers_in([BEHIND_STUB]) or found
    return found


def _beside_tunnel(of_tunnel: Sequence[str], before: Sequence[str]) -> list[str]:
    """Those that the host would have without the tunnel. Its own are the last resort."""
    for found in (servers_in([system_file(), *sorted(RECORDS.glob("*/*"))]), before):
        if others := [server for server in found if server not in of_tunnel]:
            return others
    return list(of_tunnel)


def marked_sockets(mark: int | None) -> Callable[[int, int, int], socket.socket]:
    def marked(family: int, kind: int, protocol: int) -> socket.socket:
        made = socket.socket(family, kind, protocol)
        if mark:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
            made.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)  # for Isolate's rules
        return made

    return marked
