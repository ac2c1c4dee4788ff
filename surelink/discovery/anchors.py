"""The keys from which validation starts: the file's, and the system's for the root."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from surelink.config import Config
from surelink.config.discovery import PREFIX, anchors_in
from surelink.discovery.answers import Refusal

# Debian's, Fedora's and Arch's.
ROOT_FILES = tuple(
    map(Path, ("/usr/share/dns/root.key", "/var/lib/unbound/root.key", "/etc/trusted-key.key"))
)


def of(config: Config) -> list[str]:
    """The nearest anchor above a name counts, so the root has no say in a private zone."""
    if "." not in _zones(config.trust_anchors):
        for file in ROOT_FILES:
            with suppress(OSError, ValueError):
                return [*config.trust_anchors, *anchors_in(file)]
    return list(config.trust_anchors)


def _zones(anchors: Iterable[str]) -> set[str]:
    return {anchor.split()[0].lower() for anchor in anchors}


def check_covered(name: str, anchors: Iterable[str]) -> None:
    owner = f".{PREFIX}{name}."
    if not any(zone == "." or owner.endswith(f".{zone}") for zone in _zones(anchors)):
        raise Refusal(
            "no_anchor",
            "No trust anchor covers that name. Install the root's (on Debian: apt-get install "
            "dns-root-data), or put its zone's DS record in TrustAnchorFile.",
        )
