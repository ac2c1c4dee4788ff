"""One pass over a capture, and then the classifier if there is a schedule."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from surelink.audit import capture, features
from surelink.audit.capture import Census, Selection
from surelink.audit.modes import GRID
from surelink.audit.profile import Profile, Profiles
from surelink.audit.schedule import Schedule
from surelink.errors import SurelinkError

if TYPE_CHECKING:
    from surelink.audit.classifier import Guess


@dataclass(frozen=True)
class Audit:
    census: Census
    tunnel: list[Profile]
    others: list[Profile]
    guess: Guess | None
    classified: list[str]  # the directions that the guess rests on


def analyse(path: Path, selection: Selection, schedule: Schedule | None, grid: int = GRID) -> Audit:
    census = Census()
    windows = features.Windows(schedule) if schedule else None
    profiles, classified = _stream(path, selection, census, windows, grid)
    census.crowded_out += profiles.crowded_out
    tunnel, others = profiles.split()
    if not tunnel:
        raise SurelinkError(f"nothing to audit: {_why_empty(census)}")
    if windows is None:
        return Audit(census, tunnel, others, None, [])
    # Only now, so that scikit-learn takes over the memory that the batches had.
    from surelink.audit import classifier

    return Audit(census, tunnel, others, classifier.guess(windows), classified)


def _stream(
    path: Path, selection: Selection, census: Census, windows: features.Windows | None, grid: int
) -> tuple[Profiles, list[str]]:
    profiles = Profiles(grid)
    classified: list[str] = []
    for direction, packets in capture.read(path, selection, census):
        for profile, own in profiles.add(direction, packets):
            if windows is None:
                continue
            name = str(profile)
            room = name not in classified and len(classified) < features.MAX_DIRECTIONS
            if room and profile in profiles.split()[0]:
                classified.append(name)
            if name in classified:
                windows.add(name, own)
    return profiles, classified


def _why_empty(census: Census) -> str:
    if census.not_selected:
        return f"none of the {census.not_selected} packets matches --host and --port"
    if census.unknown_links:
        return (
            f"link type {census.unknown_links[0]} is not supported; capture on an Ethernet or IP "
            "device, or on `any`"
        )
    if census.unreadable:
        return "no IP header is whole and valid; capture with a snap length of at least 128"
    return "the capture has no unicast IP packets"
