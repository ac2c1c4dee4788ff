"""Which keys each section of a .conf file has, and the reading of one section."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from surelink.config import ini, wg_quick
from surelink.errors import ConfigError, Note

T = TypeVar("T")

KEYS = {
    "Interface": (
        *("PrivateKeyFile", "PrivateKey", "Address", "ListenPort", "MTU"),
        *("Timing", "SenderCpu", "KeepBusy", "Jitter", "Lead", "Offload", "KeyLogFile", "Monitor"),
        *("Isolate", "LanDevices", "Resolver", "Metrics"),
    ),
    "Peer": (
        *("PublicKey", "PresharedKeyFile", "PresharedKey", "AllowedIPs", "Endpoint", "Fallback"),
        *("Compress", "Persist", "PersistBuffer", "PersistByRtt", "PersistFlows"),
        *("Disperse", "MinPaths"),
        *("Rate", "MinRate", "MaxReceiveRate", "PacketSize", "Slot", "Congestion", "ECN"),
        *("Padding", "ProbeShare", "LossThreshold", "DelayThreshold", "FalseAlarmRate"),
        *("ThrottleThreshold", "StandbyRate", "Policy"),
        *("MinPacketSize", "MtuInterval", "Pace", "ReorderTime", "LossWindow"),
        *("LeakBudget", "Modes", "ModeInterval", "TokenInterval", "Tokens", "ModePolicy"),
        *("Timetable", "DataCap", "CapDay", "UsageFile"),
    ),
    "Path": (
        *("Endpoint", "Fallback", "Device", "LocalAddress", "Via", "Trusted"),
        *("Rate", "MinRate", "MaxReceiveRate", "PacketSize", "MinPacketSize"),
        *("Timetable", "DataCap", "CapDay", "UsageFile"),
    ),
}


# Left empty, as by a template's unset variable, these would turn a protection off.
PROTECTIVE = ("PresharedKey", "PresharedKeyFile", "Isolate", "DataCap")
_BY_LOWER_CASE = {name: {key.lower(): key for key in keys} for name, keys in KEYS.items()}


class Fields:
    """The entries of one section, checked against the table above. Warnings go to `notes`."""

    def __init__(self, path: Path, section: ini.Section, notes: list[Note] | None = None) -> None:
        self.path = path
        self.line = section.line
        self.name = section.name.capitalize()
        self._notes = [] if notes is None else notes
        if self.name not in KEYS:
            raise ConfigError(
                path,
                self.line,
                f"unknown section [{section.name}]; use [Interface], [Peer] or [Path]",
            )
        self._entries: dict[str, list[ini.Entry]] = {}
        for entry in section.entries:
            if (
                re.match(r"; *[0-9a-fA-F:.]+/[0-9]", entry.comment)
                and entry.key.lower() == "allowedips"
            ):
                problem = "what follows ; is a comment; put commas between prefixes"
                self._notes.append(Note(entry.line, problem))
            if reason := wg_quick.why_ignored(entry):
                self._notes.append(Note(entry.line, f"{entry.key} is ignored: {reason}"))
            else:
                self._entries.setdefault(self._recognise(entry), []).append(entry)

    def warn(self, key: str, problem: str) -> None:
        self._notes.append(Note(self.error(key, problem).line, problem))

    def error(self, key: str, problem: str) -> ConfigError:
        """An error at the key's line, or at the section's if the key is not there."""
        entries = self._entries.get(key)
        return ConfigError(self.path, entries[0].line if entries else self.line, problem)

    def has(self, key: str) -> bool:
        return key in self._entries

    def each(self, key: str, read: Callable[[str], T]) -> list[tuple[T, int]]:
        """The value and line of every entry of a key that may repeat."""
        found = []
        for entry in self._entries.get(key, []):
            try:
                found.append((read(entry.value), entry.line))
            except ValueError as error:
                raise ConfigError(self.path, entry.line, f"{key} {error}") from None
        return found

    def limit(self, key: str, most: int) -> int:
        """Counts the words of a list, before any time goes into reading them."""
        count = 0
        for text, line in self.each(key, str):
            if (count := count + len(text.replace(",", " ").split())) > most:
                raise ConfigError(self.path, line, f"{key} has too many entries; {most} would fit")
        return count

    def optional(self, key: str, read: Callable[[str], T], default: T) -> T:
        entries = self._entries.get(key, [])
        if other := next((entry for entry in entries if entry.value != entries[0].value), None):
            problem = f"{key} is already set on line {entries[0].line}; remove one of them"
            raise ConfigError(self.path, other.line, problem)
        if entries and not entries[0].value and key in PROTECTIVE:
            raise self.error(key, f"{key} is empty; give it a value, or remove the line")
        return self.each(key, read)[0][0] if entries and entries[0].value else default

    def required(self, key: str, read: Callable[[str], T], example: str) -> T:
        value: T | None = self.optional(key, read, None)
        if value is None:
            raise self.error(
                key, f"[{self.name}] needs {key}; add a line such as {key} = {example}"
            )
        return value

    def _recognise(self, entry: ini.Entry) -> str:
        own = _BY_LOWER_CASE[self.name]
        key = own.get(entry.key.lower())
        if key is None:
            problem = (
                f"[{self.name}] has no key {entry.key}; {self._advice(entry.key.lower(), own)}"
            )
            raise ConfigError(self.path, entry.line, problem)
        return key

    @staticmethod
    def _advice(key: str, own: dict[str, str]) -> str:
        if key in wg_quick.ADVICE:
            return wg_quick.ADVICE[key]
        for section, keys in KEYS.items():
            if key in (known.lower() for known in keys):
                return f"move it to [{section}]"
        close = difflib.get_close_matches(key, own, n=1)
        return f"did you mean {own[close[0]]}?" if close else "remove the line"
