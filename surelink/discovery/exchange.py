"""The two files through which `surelink run` and its finder of sites talk."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from surelink.discovery.answers import Answer, Refusal

FOLDER = "discovery"  # in the gateway's
JOB, OUTCOMES = "job.json", "outcomes.json"

Outcome = Answer | Refusal


@dataclass(frozen=True)
class Job:
    names: list[str]
    unknown: list[str]  # those that have never had a good answer
    servers: list[str]
    anchors: list[str]
    mark: int
    every: int  # seconds


def _write(file: Path, document: object) -> None:
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps(document))
    draft.replace(file)


def write_job(folder: Path, job: Job) -> None:
    _write(folder / JOB, asdict(job))


def read_job(folder: Path) -> Job:
    return Job(**json.loads((folder / JOB).read_text()))


def write_outcomes(folder: Path, outcomes: Mapping[str, Outcome]) -> None:
    told = {
        name: found.as_json() if isinstance(found, Answer) else [found.reason, found.advice]
        for name, found in outcomes.items()
    }
    _write(folder / OUTCOMES, told)


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    """Raises OSError or ValueError."""
    return {
        name: Refusal(*told) if isinstance(told, list) else Answer.from_json(told)
        for name, told in json.loads((folder / OUTCOMES).read_text()).items()
    }
