"""The keys that spread each packet over a peer's paths."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppm import units
from surelink.config import values
from surelink.config.schema import Fields

MAX_PATHS = 16


@dataclass(frozen=True)
class Dispersion:
    scheme: str
    min_paths: int
    trusted: tuple[int, ...]  # the paths' numbers


def _scheme(text: str) -> str:
    off = text.lower() in ("false", "no", "0")
    return "off" if off else values.choice("off", "split", "scramble")(text)


def read(fields: Fields, sections: Sequence[Fields], padding: bool) -> Dispersion | None:
    """`sections` has each path's, which may be the peer's own."""
    scheme = fields.optional("Disperse", _scheme, "off")
    trusted = [
        n for n, own in enumerate(sections) if own.optional("Trusted", values.boolean, False)
    ]
    least = fields.optional("MinPaths", units.integer(2, MAX_PATHS), 2)
    if scheme == "off" and (trusted or fields.has("MinPaths")):
        section, key = (sections[trusted[0]], "Trusted") if trusted else (fields, "MinPaths")
        section.refuse(key, f"{key} needs Disperse = split; add that, or remove this")
    if scheme == "off":
        return None
    if fields.optional("StandbyRate", units.rate, 0):
        problem = "StandbyRate would slow a path that every packet may still need; remove it"
        fields.refuse("StandbyRate", problem)
    if not padding:
        fields.refuse("Disperse", "Disperse needs Padding = on; remove one of the two")
    if not 2 <= len(sections) <= MAX_PATHS:
        problem = f"Disperse needs 2 to {MAX_PATHS} paths, and this peer has {len(sections)}"
        fields.refuse("Disperse", f"{problem}; give each a [Path]")
    elif least > len(sections):
        fields.refuse("MinPaths", f"MinPaths is above the {len(sections)} paths; lower it")
    if scheme == "scramble" and not trusted:
        fields.refuse("Disperse", "scramble needs Trusted = true in one [Path]; add it")
    return Dispersion(scheme, least, tuple(trusted))
