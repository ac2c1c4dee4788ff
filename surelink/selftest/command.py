"""`surelink selftest`: its arguments and its report. NumPy is imported only when it runs."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ppm import units
from surelink import config as configuration
from surelink import drivers, runtime
from surelink.audit.command import require
from surelink.config import Config, packages, timing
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
    try:
        return _test(arguments)
    except PermissionError as error:
        raise SurelinkError(f"cannot tell: {error.strerror}; run this as root") from None
    except (SurelinkError, BrokenPipeError):
        raise
    except Exception as error:  # Python's own exit status would mean a leak
        raise SurelinkError(f"cannot tell: {str(error) or repr(error)}") from error


def _test(arguments: argparse.Namespace) -> int:
    config, driver = configuration.load(arguments.file), drivers.find(arguments.driver)
    driver = packages.beside_the_file(driver, config)
    with tempfile.TemporaryDirectory(prefix="surelink-selftest-") as folder:
        twin = stand_in.make(config, Path(folder))
        bits, bit_seconds = _length(twin.gateway, arguments.seconds)
        _check_host()
        _check_room(twin.gateway, bits * bit_seconds, folder)
        node.interrupt_once()
        from surelink.selftest import judgement

        rate = sum(map(stand_in.rate_of, twin.gateway.peers))
        print(
            f"Testing {arguments.file} at {units.format_rate(rate)} for {bits * bit_seconds:.0f} s,"
            f" on the {driver.name} driver. Keep the machine quiet.",
            *(f"Left out: {what}." for what in stand_in.left_out(config)),
            sep="\n",
            flush=True,
        )
        outcome = trial.run(twin, driver, Path(folder), bits, bit_seconds)
        planted_us = twin.gateway.peers[0].slot // 8
        ports = [peer.listen_port for peer in twin.peers]
        found = judgement.judge(outcome.capture, outcome.plan, ports, planted_us)
    padded = sum(stand_in.rate_of(peer) for peer in twin.gateway.peers if peer.padding)
    status, lines = report(found, outcome, padded, planted_us)
    print(*lines, sep="\n")
    return status


def report(
    found: Judgement, outcome: trial.Outcome, padded_bps: int, planted_us: int
) -> tuple[int, list[str]]:
    guess, tests = found.flood.guess, found.flood.tests
    caught = "caught" if found.planted.leaks else "missed"
    lines = [
        f"  wire        {found.bps / 1e6:.4g} Mbit/s",
        f"  classifier  {guess.accuracy:.1%} of {guess.held_out} bits right; chance is "
        f"{guess.chance:.1%}; at most {guess.bps_high:.2g} bit/s",
        f"  features    {len(tests.significant)} of {tests.features} significant"
        + (f"; the strongest: {tests.significant[0].name}" if tests.significant else ""),
        f"  planted     delays of up to {units.format_duration(planted_us)}: {caught}",
    ]
    if outcome.lacks:
        lines.append(f"  timing      lacks {outcome.lacks}")
    if found.bps < CARRIED * padded_bps:  # then the stand-ins' load may be all that shows
        return CANNOT_TELL, [*lines, "Cannot tell: this machine cannot carry both ends."]
    if found.flood.leaks:
        return LEAK, [*lines, "A leak: an observer of the WAN can tell when the LANs were flooded."]
    if not outcome.crossed:
        return CANNOT_TELL, [*lines, "Cannot tell: a flood did not get through the tunnel."]
    if not found.planted.leaks:
        return CANNOT_TELL, [*lines, "Cannot tell: the planted leak was missed; raise --seconds."]
    return NOTHING_FOUND, [*lines, "Nothing found. The network card was no part of this test."]


def _check_host() -> None:
    require("selftest", "sklearn", "scikit-learn")
    if not shutil.which("dumpcap"):
        raise SurelinkError("selftest needs dumpcap; install the package wireshark-common")
    if running := next(filter(lock.is_held, runtime.folders_here()), None):
        name = running.name.rpartition("@")[0]
        raise SurelinkError(f"{name} is running, and the test would disturb it; stop it first")


def _length(config: Config, seconds: int | None) -> tuple[int, float]:
    """The bits of the message, and the seconds of each. The first peer is the fastest."""
    cells = sum(1e6 / stream.gap for stream in config.peers[0].streams)
    each = max(BIT_SECONDS, CELLS_PER_BIT / cells, (seconds or 0) / MOST_BITS)
    bits = round(seconds / each) if seconds else USUAL_BITS
    if bits < LEAST_BITS:
        raise SurelinkError(f"at this rate, give at least --seconds {LEAST_BITS * each + 1:.0f}")
    return bits, each


def _check_room(config: Config, seconds: float, folder: str) -> None:
    """A train is one record of the capture."""
    streams = [(stream, peer.slot) for peer in config.peers for stream in peer.streams]
    trains = timing.makes_trains(config.offload, config.jitter, streams)
    records = timing.departures(trains and config.timing == "strict", streams)
    needed = records * (seconds + 2 * trial.SETTLE) * BYTES_PER_RECORD
    if needed > shutil.disk_usage(folder).free / 2:
        raise SurelinkError(
            f"the capture would take {needed / 1e6:.0f} MB, over half of what is free; lower "
            "--seconds, or set TMPDIR"
        )
