"""A policy for the monitor: the last path is metered, so it idles until no other is good."""

from collections.abc import Sequence

from ppm.policy import Decision, Path, default_policy
from ppm.settings import Settings


def policy(paths: Sequence[Path], settings: Settings) -> Decision:
    *cheap, metered = paths
    if any(path.estimate.answering and not path.verdict.bad for path in cheap):
        return Decision([*default_policy(cheap, settings).weights, 0], {metered.name: 100_000})
    return Decision(
        default_policy(paths, settings).weights, {metered.name: metered.configured_rate}
    )
