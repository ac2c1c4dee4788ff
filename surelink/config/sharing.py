"""The keys that say how a peer's paths share its traffic, and whether losses are repaired."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppm import units
from surelink.config import values
from surelink.config.schema import Fields

MAX_BONDED = 16


@dataclass(frozen=True)
class Sharing:
    repair: bool = True
    bond: bool = False
    backups: tuple[int, ...] = ()  # the paths' numbers
    weights: tuple[int, ...] = ()  # one for each path; none where their rates decide


def _repair(text: str) -> bool:
    word = values.choice("auto", "off", "on", "true", "false", "yes", "no", "1", "0")
    try:
        return word(text) == "auto" or values.boolean(text)
    except ValueError:
        raise ValueError("must be auto or off") from None


def read(fields: Fields, sections: Sequence[Fields]) -> Sharing:
    """`sections` has each path's, which may be the peer's own."""
    weights = [own.optional("Weight", units.integer(1, 1_000_000), 0) for own in sections]
    backups = [n for n, own in enumerate(sections) if own.optional("Backup", values.boolean, False)]
    if len(backups) == len(sections):
        sections[0].refuse("Backup", "every path is a Backup; remove that from the usual one")
    sharing = Sharing(
        repair=fields.optional("Repair", _repair, True),
        bond=fields.optional("Bond", values.boolean, False),
        backups=tuple(backups),
        weights=tuple(weight or 1 for weight in weights) if any(weights) else (),
    )
    if sharing.bond and not 2 <= len(sections) <= MAX_BONDED:
        problem = f"Bond needs 2 to {MAX_BONDED} paths, and this peer has {len(sections)}"
        fields.refuse("Bond", f"{problem}; give each a [Path]")
    return sharing


def check(
    sharing: Sharing,
    fields: Fields,
    sections: Sequence[Fields],
    dispersed: bool,
    conflicts: dict[str, bool],
) -> None:
    """`conflicts` has the settings that rule a bond out, and whether each is there."""
    for key, present in {
        "Disperse": dispersed,
        "Repair = off": not sharing.repair,
        **conflicts,
    }.items():
        if sharing.bond and present:
            fields.refuse("Bond", f"Bond does not go with {key}; remove one of the two")
    for number, own in enumerate(sections):
        if own.has("Weight") and (dispersed or sharing.bond):
            key = "Disperse" if dispersed else "Bond"
            own.refuse("Weight", f"Weight shares out flows, and {key} splits each one; remove it")
        if number in sharing.backups and dispersed:
            own.refuse("Backup", "Disperse uses every path that works; remove Backup")
