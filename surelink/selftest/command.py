"""`surelink selftest`: its arguments and its report. NumPy is imported only when it runs."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ppm import units
from ppm.handlers import HandlerError, RouterError
from surelink import config as configuration
from surelink import drivers, runtime
from surelink.audit.command import require
from surelink.config import Config
from surelink.errors import SurelinkError
from surelink.gateway import lock
from surelink.selftest import node, stand_in, trial

if TYPE_CHECKING:
    from surelink.selftest.judgement import Judgement

NOTHING_FOUND, LEAK, CANNOT_TELL = range(3)
BIT_SECONDS = 0.2  # at the least
CELLS_PER_BIT = 16  # likewise
LEAST_BITS, USUAL_BITS, MOST_BITS = 48, 1200, 5000
CARRIED = 0.9  # the share of the rate below which this was no test of it
BYTES_PER_RECORD = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=units.option(units.integer(10, 86400)),
        metavar="N",
        help="how long to flood; default: 240, or more below 1 Mbit/s",
    )
    parser.epilog = (
        "It sends nothing to the real peers. Exits 0 if it finds nothing, 1 for a leak, and 2 if "
        "it cannot tell."
    )


def run(arguments: argparse.Namespace) -> int:
    config, driver = configuration.load(arguments.file), drivers.find(arguments.driver)
    _check_host()
    node.interrupt_once()
    try:
        with tempfile.TemporaryDirectory(prefix="surelink-selftest-") as folder:
            twin = stand_in.make(config, Path(folder))
            bits, bit_seconds = _length(twin.gateway, arguments.seconds)
            _check_room(twin.gateway, bits * bit_seconds, folder)
            print(
                f"Testing {arguments.file} at {units.format_rate(_rate(twin.gateway))} for "
                f"{bits * bit_seconds:.0f} s, on the {driver.name} driver. Keep the machine quiet.",
                *(f"Left out: {what}." for what in stand_in.left_out(config)),
                sep="\n",
                flush=True,
            )
            outcome = trial.run(twin, driver, Path(folder), bits, bit_seconds)
            from surelink.selftest import judgement

            plan, planted_us = outcome.plan, max(peer.slot for peer in twin.gateway.peers) // 8
            found = judgement.judge(
                outcome.capture, plan.start, bit_seconds, plan.messages[trial.FLOOD], planted_us
            )
    except PermissionError as error:
        raise SurelinkError(f"cannot tell: {error.strerror}; run this as root") from None
    except (node.NodeError, RouterError, HandlerError, OSError) as error:
        raise SurelinkError(f"cannot tell: {error}") from None
    status, lines = report(found, outcome, _rate(twin.gateway), planted_us)
    print(*lines, sep="\n")
    return status


def report(
    found: Judgement, outcome: trial.Outcome, rate: int, planted_us: int
) -> tuple[int, list[str]]:
    guess, tests = found.flood.guess, found.flood.tests
    caught = "caught" if found.planted.leaks else "missed"
    lines = [
        f"  wire        {found.bps / 1e6:.4g} Mbit/s, {found.bps / rate:.1%} of the rate",
        f"  classifier  {guess.accuracy:.1%} of {guess.held_out} bits right; chance is "
        f"{guess.chance:.1%}; at most {guess.bps_high:.2g} bit/s",
        f"  features    {len(tests.significant)} of {tests.features} significant"
        + (f"; the strongest: {tests.significant[0].name}" if tests.significant else ""),
        f"  planted     delays of up to {units.format_duration(planted_us)}: {caught}",
    ]
    if outcome.lacks:
        lines.append(f"  timing      lacks {outcome.lacks}")
    doubts = {
        "the planted leak was missed; give more --seconds": not found.planted.leaks,
        "a flood did not get through the tunnel": 0 in outcome.unpacked,
        "this machine cannot carry both ends at this rate": found.bps < CARRIED * rate,
    }
    if found.flood.leaks:
        return LEAK, [*lines, "A leak: an observer of the WAN can tell when the LANs were flooded."]
    if doubt := next((text for text, holds in doubts.items() if holds), None):
        return CANNOT_TELL, [*lines, f"Cannot tell: {doubt}."]
    return NOTHING_FOUND, [*lines, "Nothing found. The network card was no part of this test."]


def _check_host() -> None:
    require("selftest", "sklearn", "scikit-learn")
    if not shutil.which("dumpcap"):
        raise SurelinkError("selftest needs dumpcap; install the package wireshark-common")
    if running := next(filter(lock.is_held, runtime.folders_here()), None):
        name = running.name.rpartition("@")[0]
        raise SurelinkError(f"{name} is running, and the test would disturb it; stop it first")


def _rate(config: Config) -> int:
    return sum(path.rate for peer in config.peers for path in peer.paths)


def _length(config: Config, seconds: int | None) -> tuple[int, float]:
    """The bits of the message, and the seconds of each."""
    cells = sum(1e6 / stream.gap for peer in config.peers for stream in peer.streams)
    each = max(BIT_SECONDS, CELLS_PER_BIT / cells, (seconds or 0) / MOST_BITS)
    bits = round(seconds / each) if seconds else USUAL_BITS
    if bits < LEAST_BITS:
        raise SurelinkError(f"at this rate, give at least --seconds {LEAST_BITS * each + 1:.0f}")
    return bits, each


def _check_room(config: Config, seconds: float, folder: str) -> None:
    """A train is one record of the capture."""
    records = sum(
        1e6 / max(stream.gap, peer.slot if config.offload and config.timing == "strict" else 0)
        for peer in config.peers
        for stream in peer.streams
    )
    needed = records * (seconds + 2 * trial.SETTLE) * BYTES_PER_RECORD
    if needed > shutil.disk_usage(folder).free / 2:
        raise SurelinkError(
            f"the capture would take {needed / 1e6:.0f} MB, over half of what is free; lower "
            "--seconds, or set TMPDIR"
        )
