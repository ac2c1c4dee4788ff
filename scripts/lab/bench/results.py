"""Figures of several runs, and their table and JSON."""

import json
import os
import platform
import re
import statistics
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from lab import other_vpns
from surelink import drivers

Figures = dict[str, float]


@dataclass
class Results:
    runs: dict[tuple[str, str], list[float]] = field(default_factory=dict)  # by figure and subject

    def add(self, subject: str, figures: Figures) -> None:
        for figure, value in figures.items():
            self.runs.setdefault((figure, subject), []).append(value)

    def add_ratio(self, figure: str, subject: str, other: str, others_figure: str = "") -> None:
        """Run by run, so that a machine's slow spells cancel. Nothing if either is missing."""
        ours = self.runs.get((figure, subject), [])
        theirs = self.runs.get((others_figure or figure, other), [])
        for a, b in zip(ours, theirs, strict=False):
            if b:
                self.add(subject, {f"{figure.rpartition(',')[0]}, times {other}'s": a / b})

    def of(self, figure: str) -> dict[str, list[float]]:
        return {subject: runs for (name, subject), runs in self.runs.items() if name == figure}

    def table(self) -> str:
        lines = []
        for heading in dict.fromkeys(figure for figure, _ in self.runs):
            lines.append(f"  {heading}")
            lines += [
                f"    {subject:<32}{statistics.median(v):10.4g}  ({min(v):.4g} to {max(v):.4g})"
                for subject, v in self.of(heading).items()
            ]
        return "\n".join(lines)

    def rows(self) -> list[dict[str, object]]:
        return [
            {"figure": figure, "subject": subject, "median": statistics.median(values)}
            | {"least": min(values), "most": max(values), "runs": values}
            for (figure, subject), values in self.runs.items()
        ]


def _first_line(*command: object) -> str:
    with suppress(OSError):
        done = subprocess.run([str(w) for w in command], capture_output=True, text=True)
        return done.stdout.partition("\n")[0]
    return ""


def _wireguard_version(program: str) -> str:
    """Its own --version names the last release, whatever has been added since."""
    found = re.search(rb"mod\tgolang.zx2c4.com/wireguard\t(v\S+)", Path(program).read_bytes())
    return found[1].decode() if found else _first_line(program, "--version")


def setting() -> dict[str, str]:
    """The machine, and the versions of all that is measured."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    driver, wireguard = drivers.find(), other_vpns.wireguard_program()
    found = {
        "CPUs": f"{len(os.sched_getaffinity(0))} x {model[1] if model else platform.machine()}",
        "kernel": f"{platform.system()} {platform.release()}",
        "Surelink": metadata.version("surelink"),
        "Click": _first_line(driver.executable, "--version") if driver.name == "click" else "",
        "OpenSSL": _first_line("openssl", "version"),
        "wireguard-go": _wireguard_version(wireguard) if wireguard else "",
        "OpenVPN": _first_line("openvpn", "--version").partition(" [")[0],
        "iperf3": _first_line("iperf3", "--version"),
    }
    return {name: value or "not installed" for name, value in found.items()}


def write_json(path: Path, cases: dict[str, Results]) -> None:
    report = {"setting": setting(), "cases": {name: case.rows() for name, case in cases.items()}}
    path.write_text(json.dumps(report, indent=1) + "\n")
