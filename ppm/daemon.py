"""The monitor as a process that outlasts its router."""

import json
import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ppm import mode_policy, policy
from ppm.clickfs import connect
from ppm.governors import Governors
from ppm.handlers import HandlerError, RouterError
from ppm.monitor import Monitor
from ppm.settings import SettingsByName

if TYPE_CHECKING:
    from ppm.metrics import Exporter

RETRY = 0.25  # seconds

log = logging.getLogger("ppm")


def run(
    router: Path,
    settings: SettingsByName,
    report_file: Path | None = None,
    metrics: tuple[str, int] | None = None,
    health_file: Path | None = None,
) -> NoReturn:
    """`router` is a control socket or a clickfs folder. Raises SettingsError for a bad policy."""
    entries = (settings.default, *settings.by_prefix.values())
    policies = {file: policy.load(file) for file in {entry.policy for entry in entries}}
    mode_policies = {name: mode_policy.load(name) for name in {e.mode_policy for e in entries}}
    exporter = _exporter(router, metrics, health_file) if metrics else None
    complaint = ""
    while True:
        try:
            if exporter:
                exporter.listen()
            with connect(router) as handlers:
                monitor, reported = Monitor(handlers, settings, policies), 0
                governors = Governors(handlers, settings, mode_policies)
                while True:
                    wait = monitor.step()
                    idle = not monitor.watching and "ModeGovernor" not in monitor.classes.values()
                    if idle and wait and complaint != "empty" and not exporter:
                        log.warning("the graph has no StealthSampler; waiting for one")
                    complaint = "empty" if idle else ""
                    if exporter:
                        exporter.listen()
                    if monitor.tick != reported:
                        _publish(monitor.report(), report_file, exporter)
                    reported = monitor.tick
                    _choose_modes(governors, monitor.classes, wait)
        except (RouterError, HandlerError) as error:
            if complaint != str(error):
                log.warning("%s; trying again", error)
            complaint = str(error)
            time.sleep(RETRY)


def _exporter(router: Path, address: tuple[str, int], health_file: Path | None) -> "Exporter":
    from ppm.metrics import Exporter  # only those who ask for metrics need their library

    return Exporter(router, address, health_file)


def _choose_modes(governors: Governors, classes: dict[str, str], seconds: float) -> None:
    end = time.monotonic() + seconds
    while (wait := governors.step(classes)) < end - time.monotonic():
        time.sleep(wait)
    time.sleep(max(end - time.monotonic(), 0))


def _publish(
    report: dict[str, dict[str, Any]], file: Path | None, exporter: "Exporter | None"
) -> None:
    """Readers see the old report or the new one. A full disk must not stop the decisions."""
    if exporter:
        exporter.report = report
    if not file:
        return
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(json.dumps(report) + "\n")
        draft.replace(file)
    except OSError as error:
        log.debug("cannot write %s: %s", file, error.strerror)
