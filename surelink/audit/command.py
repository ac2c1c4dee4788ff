"""`surelink audit`: its arguments. NumPy is imported only when it runs."""

import argparse
import ipaddress
import sys
from importlib.util import find_spec
from pathlib import Path

from ppm import units
from surelink.errors import ConfigError, SurelinkError

BAD_INPUT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("capture", type=Path, metavar="CAPTURE", help="pcap or pcapng, perhaps gzipped; - is stdin")
    add(
        "--host",
        type=units.option(ipaddress.ip_address),
        action="append",
        default=[],
        metavar="ADDRESS",
        help="only packets from or to this address; twice, only those between the two",
    )
    add(
        "--port",
        type=units.option(units.integer(0, 65535)),
        action="append",
        default=[],
        help="likewise, for a UDP or TCP port",
    )
    add(
        "--schedule",
        type=Path,
        metavar="FILE",
        help="lines of START END LABEL that say what the LAN was doing, for a classifier to guess",
    )
    add(
        "--mode-interval",
        type=units.option(units.duration(20_000, 60_000_000)),
        default=100_000,
        metavar="TIME",
        help="the grid on which the rate may change; default: 100ms",
    )
    add("--json", action="store_true", help="print JSON")
    add("--plots", type=Path, metavar="FOLDER", help="draw sizes.png, rate.png and gaps.png there")
    parser.epilog = (
        "Exits 0 if nothing was found, 1 if the capture reveals something, and 2 if it cannot tell "
        "or the input is bad."
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        return _audit(arguments)
    except SurelinkError as error:
        print(error if isinstance(error, ConfigError) else f"surelink: {error}", file=sys.stderr)
        return BAD_INPUT


def _audit(arguments: argparse.Namespace) -> int:
    from surelink.audit import analysis, capture, report, schedule, verdict

    if arguments.schedule:
        require("--schedule", "sklearn", "scikit-learn")
    if arguments.plots:
        require("--plots", "matplotlib", "Matplotlib")
        try:
            arguments.plots.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SurelinkError(f"cannot make {arguments.plots}: {error.strerror}") from None
    audit = analysis.analyse(
        arguments.capture,
        capture.Selection(tuple(arguments.host), tuple(arguments.port)),
        schedule.read(arguments.schedule) if arguments.schedule else None,
        arguments.mode_interval * 1000,
    )
    findings = verdict.examine(audit)
    print((report.as_json if arguments.json else report.as_text)(audit, findings))
    if arguments.plots:
        from surelink.audit import plots

        plots.draw(audit.tunnel, arguments.plots)
    return verdict.level(findings).exit_status


def require(option: str, module: str, name: str) -> None:
    """Before the capture is read, which may take a while and, from a pipe, works only once."""
    if find_spec(module) is None:
        raise SurelinkError(
            f"{option} needs {name}; run scripts/setup, or `pip install '.[audit]'` in the source"
        )
