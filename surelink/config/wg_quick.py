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
    "table": "remove it: routes go in the main table, and a default route in one of its own",
    "fwmark": "remove it: a full tunnel picks its mark, which `surelink graph` shows",
}
_IGNORED = {
    "persistentkeepalive": "the stream of cells never pauses",
    "saveconfig": "Surelink never writes to this file",
    "dns": "set the host's name servers yourself, as with resolvectl, or its queries may go "
    "beside the tunnel",
}
_DEFAULTS = {("table", "auto"), ("fwmark", "off"), ("fwmark", "0")}


def why_ignored(entry: Entry) -> str | None:
    if (entry.key.lower(), entry.value.lower()) in _DEFAULTS:
        return "that is what Surelink does anyway"
    return _IGNORED.get(entry.key.lower())
