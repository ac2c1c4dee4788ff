"""The UDP port of a gateway."""

import socket
from dataclasses import replace

from surelink.config import Config
from surelink.errors import SurelinkError
from surelink.gateway import lock
from surelink.host import sysctl


def _try(port: int) -> int | OSError:
    try:
        family = socket.AF_INET6 if sysctl.has_ipv6() else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            if family == socket.AF_INET6:
                probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            probe.bind(("", port))
            return int(probe.getsockname()[1])
    except OSError as error:
        return error


def with_free_port(config: Config, in_use: int | None = None) -> Config:
    """A `ListenPort` of 0 becomes the one `in_use` by this gateway, or else any that is free."""
    if in_use and config.listen_port in (0, in_use):
        return replace(config, listen_port=in_use)
    lock.wait_for_predecessor(lambda: isinstance(_try(config.listen_port), int))
    if isinstance(port := _try(config.listen_port), OSError):
        raise SurelinkError(
            f"cannot listen on UDP port {config.listen_port}: {port.strerror}; choose another "
            "with ListenPort, or write ListenPort = 0 if no peer calls this end"
        )
    return replace(config, listen_port=port)
