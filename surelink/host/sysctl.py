"""The kernel's settings that can keep a gateway from working."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from surelink.config import Config

_NET = Path("/proc/sys/net")
_FORWARDING = {4: "ipv4/ip_forward", 6: "ipv6/conf/all/forwarding"}
STRICT, LOOSE = 1, 2


def _read(setting: str) -> int | None:
    try:
        return int((_NET / setting).read_text())
    except (OSError, ValueError):
        return None


def has_ipv6() -> bool:
    return (_NET / "ipv6").exists()


def carries_ipv6(device: str) -> bool:
    return _read(f"ipv6/conf/{device}/disable_ipv6") == 0


def forwards(version: int) -> bool:
    return _read(_FORWARDING[version]) != 0


def forwarding_fix(version: int) -> str:
    return f"sysctl -w net.{_FORWARDING[version].replace('/', '.')}=1"


def filtered(devices: Iterable[str], modes: tuple[int, ...] = (STRICT, LOOSE)) -> list[str]:
    """By reverse path. The kernel takes the greater of the device's setting and the one for all."""
    common = _read("ipv4/conf/all/rp_filter") or 0
    own = {device: _read(f"ipv4/conf/{device}/rp_filter") for device in sorted(devices)}
    return [d for d, value in own.items() if value is not None and max(common, value) in modes]


def filters_bridged(device: str) -> bool:
    """Whether it is a bridge whose frames pass the IP firewall, as with br_netfilter."""
    is_bridge = Path("/sys/class/net", device, "bridge").exists()
    return is_bridge and bool(_read("bridge/bridge-nf-call-iptables"))


def heeds_marks(device: str) -> bool:
    """Whether its reverse-path filter seeks the way back with the packet's mark."""
    return any(_read(f"ipv4/conf/{name}/src_valid_mark") for name in ("all", device))


def heed_marks(device: str) -> None:
    with suppress(OSError):
        (_NET / f"ipv4/conf/{device}/src_valid_mark").write_text("1")


def warnings(config: Config) -> Iterator[str]:
    """What can be said from the settings alone."""
    for version in sorted({network.version for network in config.networks}):
        if not forwards(version):
            yield (
                f"IPv{version} forwarding is off, so only this host can use the tunnel; for a LAN, "
                f"run: {forwarding_fix(version)}"
            )
