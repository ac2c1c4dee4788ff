"""From a .conf file to typed settings, and from the settings to a graph."""

from surelink.config.loading import load
from surelink.config.settings import (
    MAX_BATCHES_AHEAD,
    MAX_BYTES_AHEAD,
    MAX_LISTED,
    MAX_ORIGINS,
    MAX_PATHS,
    MAX_PEERS,
    MAX_PREFIXES,
    UNPADDED_OVERHEAD,
    Config,
    check_name,
)

__all__ = [
    "MAX_BATCHES_AHEAD",
    "MAX_BYTES_AHEAD",
    "MAX_LISTED",
    "MAX_ORIGINS",
    "MAX_PATHS",
    "MAX_PEERS",
    "MAX_PREFIXES",
    "UNPADDED_OVERHEAD",
    "Config",
    "check_name",
    "load",
]
