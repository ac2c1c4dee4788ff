"""One pass over a capture, and then the classifier and the tests if there is a schedule."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from surelink.audit import capture, features, words
from surelink.audit.capture import Census, Selection
from surelink.audit.modes import GRID
from surelink.audit.profile import Profile, Profiles
from surelink.audit.schedule import Schedule
from surelink.errors import SurelinkError

if TYPE_CHECKING:
    from surelink.audit.classifier import Guess
    from surelink.audit.significance import Significance


@dataclass(frozen=True)
class Audit:
    census: Census
    tunnel: list[Profile]
    others: list[Profile]
    guess: Guess | None
    classified: list[str]  # the directions that the guess rests on
    significance: Significance | None = None
    unsampled: int = 0  # packets of those directions that were only counted


def analyse(path: Path, selection: Selection, schedule: Schedule | None, grid: int = GRID) -> Audit:
    census = Census()
    windows = features.Windows(schedule) if schedule else None
    profiles, classified = _stream(path, selection, census, windows, grid)
    census.crowded_out += profiles.crowded_out
    census.crowded_with_spis += profiles.crowded_with_spis
    tunnel, others = profiles.split()
    if not tunnel:
        raise SurelinkError(f"nothing to audit: {_why_empty(census)}")
    if windows is None:
        return Audit(census, tunnel, others, None, [])
    guess, tests = judge(windows)
    return Audit(census, tunnel, others, guess, classified, tests, windows.unsampled())


def judge(windows: features.Windows) -> tuple[Guess, Significance]:
    # Only now, so that scikit-learn takes over the memory that the batches had.
    from surelink.audit import classifier, significance

    scores = classifier.score(windows.table())
    return classifier.guess_from(scores), significance.assess(scores)


def _stream(
    path: Path, selection: Selection, census: Census, windows: features.Windows | None, grid: int
) -> tuple[Profiles, list[str]]:
    profiles = Profiles(grid)
    classified: list[str] = []
    for direction, packets in capture.read(path, selection, census, followed=profiles):
        for profile, own in profiles.add(direction, packets):
            if windows is None:
                continue
            name = str(profile)
            room = name not in classified and len(classified) < windows.room
            if room and profiles.in_tunnel(profile):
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
        return (
            f"no IP header is whole and valid ({words.tally(census.unreadable_kinds)}); capture "
            "plain IP, with a snap length of at least 128"
        )
    return "the capture has no unicast IP packets"
