"""The kernel's settings that keep a gateway from working."""

from collections.abc import Iterator
from pathlib import Path

from surelink.config import Config

_NET = Path("/proc/sys/net")
_FORWARDING = {4: "ipv4/ip_forward", 6: "ipv6/conf/all/forwarding"}
_STRICT, _LOOSE = 1, 2


def _read(setting: str) -> int | None:
    try:
        return int((_NET / setting).read_text())
    except (OSError, ValueError):
        return None


def _fix(setting: str, value: int) -> str:
    return f"run: sysctl -w net.{setting.replace('/', '.')}={value}"


def warnings(config: Config) -> Iterator[str]:
    for version in sorted({network.version for network in config.networks}):
        if _read(_FORWARDING[version]) == 0:
            yield (
                f"IPv{version} forwarding is off, so only this host can use the tunnel; for a LAN, "
                + _fix(_FORWARDING[version], 1)
            )
    # The kernel takes the greater of the device's setting and the one for all.
    common = _read("ipv4/conf/all/rp_filter") or 0
    strict = [
        device
        for device in sorted(folder.name for folder in _NET.glob("ipv4/conf/*"))
        if device not in ("all", "default", "lo", config.name)
        and max(common, _read(f"ipv4/conf/{device}/rp_filter") or 0) == _STRICT
    ]
    if strict:
        yield (
            f"reverse-path filtering is strict on {', '.join(strict[:8])}, which drops the cells "
            "of a second uplink or a full tunnel; " + _fix("ipv4/conf/all/rp_filter", _LOOSE)
        )
