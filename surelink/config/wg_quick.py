"""The keys of a wg-quick file that a gateway does not have.

One is ignored if the tunnel carries the same traffic without it, and refused otherwise.
"""

from surelink.config.ini import Entry

_HOOK = "Surelink runs no commands; add {}=+COMMAND with `systemctl edit surelink@NAME`"
ADVICE = {
    "preup": _HOOK.format("ExecStartPre"),
    "postup": _HOOK.format("ExecStartPost"),
    "predown": _HOOK.format("ExecStop"),
    "postdown": _HOOK.format("ExecStopPost"),
}
_IGNORED = {
    "persistentkeepalive": "the stream of cells never pauses",
    "saveconfig": "Surelink never writes to this file",
}


def why_ignored(entry: Entry) -> str | None:
    return _IGNORED.get(entry.key.lower())
