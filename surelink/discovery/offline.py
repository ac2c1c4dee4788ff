"""What `check` and `graph` make of discovered peers, without asking DNS."""

from collections.abc import Iterator

from surelink.config import Config
from surelink.discovery import admission, anchors, answers, unbound
from surelink.discovery.answers import Refusal


def with_last_answers(config: Config) -> tuple[Config, list[str]]:
    """Also returns the names that have none, or none that this user may read."""
    if not config.discovered:
        return config, []
    try:
        known = admission.still_good(config, admission.own_key(config), answers.load(config.name))
    except (OSError, ValueError):
        known = {}
    unknown = [name for name in config.discovered if name not in known]
    return admission.applied(config, known, by_file=False), unknown


def lacks(config: Config) -> Iterator[str]:
    """What would keep this host from validating any answer."""
    if not config.discovered:
        return
    try:
        unbound.library()
    except Refusal as refusal:
        yield refusal.advice
    trusted = anchors.of(config)
    for name in config.discovered:
        try:
            anchors.check_covered(name, trusted)
        except Refusal as refusal:
            yield f"{name}: {refusal.advice}"
