"""What a look-up yields, and the file that keeps the last good answers over a restart."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surelink import keys, runtime
from surelink.config import values
from surelink.config.values import Endpoint


@dataclass(frozen=True)
class Answer:
    key: bytes
    endpoints: tuple[Endpoint, ...]  # none for a site that only calls in
    issued: int  # when `publish` printed the record, in Unix time as is the next
    validated: float
    former_keys: tuple[bytes, ...] = ()  # that the name has had, the latest first

    def as_json(self) -> dict[str, Any]:
        return {
            "key": keys.encode(self.key),
            "endpoints": list(map(str, self.endpoints)),
            "issued": self.issued,
            "validated": self.validated,
            "former_keys": list(map(keys.encode, self.former_keys)),
        }

    @staticmethod
    def from_json(told: Any) -> "Answer":
        try:
            return Answer(
                values.public_key(told["key"]),
                tuple(map(values.endpoint, told["endpoints"])),
                int(told["issued"]),
                float(told["validated"]),
                tuple(map(keys.decode, told["former_keys"])),
            )
        except (AttributeError, KeyError, OverflowError, TypeError) as error:
            raise ValueError("not an answer") from error


class Refusal(Exception):
    """Why there is no answer to use. `reason` is a word, and `advice` one or more sentences."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(advice)
        self.reason, self.advice = reason, advice


def file_of(gateway: str) -> Path:
    return runtime.state_root() / f"{gateway}.discovered"


def load(gateway: str) -> dict[str, Answer]:
    """By DNS name. Raises OSError, or ValueError if the file is damaged."""
    try:
        told = json.loads(file_of(gateway).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if not isinstance(told, dict):
        raise ValueError("not a table of answers")
    return {name: Answer.from_json(entry) for name, entry in told.items()}


def save(gateway: str, known: Mapping[str, Answer]) -> None:
    """A loss of power leaves the old file or the new one."""
    file = file_of(gateway)
    if not known:
        if file.exists():
            file.unlink()
        return
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(f"{file}.new")
    draft.touch(0o600)
    with draft.open("w") as output:
        json.dump({name: answer.as_json() for name, answer in known.items()}, output, indent=1)
        output.flush()
        os.fsync(output.fileno())
    draft.replace(file)
