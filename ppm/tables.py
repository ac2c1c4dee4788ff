"""Rows of figures as CSV or JSON Lines, in a form that pandas and spreadsheets read as it is."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from typing import TextIO

FORMATS = ("csv", "jsonl")
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value if _is_known(value) else None


def _is_known(value: object) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


class Table:
    """Open a file for it with newline="". What a row lacks is an empty cell, or no member."""

    def __init__(self, stream: TextIO, columns: Sequence[str], form: str = "csv") -> None:
        self._stream, self._columns = stream, columns
        self._csv = csv.writer(stream, lineterminator="\n") if form == "csv" else None
        if self._csv:
            self._csv.writerow(map(_cell, columns))

    def add(self, row: Mapping[str, object]) -> None:
        if self._csv:
            self._csv.writerow(_cell(row.get(column)) for column in self._columns)
        else:
            known = {name: row[name] for name in self._columns if _is_known(row.get(name))}
            self._stream.write(json.dumps(known) + "\n")
