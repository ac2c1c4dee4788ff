"""The monitor as a process that outlasts its router."""

import json
import logging
import os
import time
from pathlib import Path
from typing import NoReturn

from ppm import mode_policy, policy
from ppm.clickfs import connect
from ppm.governors import Governors
from ppm.handlers import HandlerError, RouterError
from ppm.monitor import Monitor
from ppm.settings import SettingsByName

RETRY = 0.25  # seconds

log = logging.getLogger("ppm")


def run(router: Path, settings: SettingsByName, report_file: Path | None = None) -> NoReturn:
    """`router` is a control socket or a clickfs folder. Raises SettingsError for a bad policy."""
    entries = (settings.default, *settings.by_prefix.values())
    policies = {file: policy.load(file) for file in {entry.policy for entry in entries}}
    mode_policies = {name: mode_policy.load(name) for name in {e.mode_policy for e in entries}}
    complaint = ""
    while True:
        try:
            with connect(router) as handlers:
                monitor, reported = Monitor(handlers, settings, policies), 0
                governors = Governors(handlers, settings, mode_policies)
                while True:
                    wait = monitor.step()
                    idle = not monitor.report() and "ModeGovernor" not in monitor.classes.values()
                    if idle and wait and complaint != "empty":
                        log.warning("the graph has no StealthSampler; waiting for one")
                    complaint = "empty" if idle else ""
                    if report_file and monitor.tick != reported:
                        _publish(report_file, monitor)
                    reported = monitor.tick
                    _choose_modes(governors, monitor.classes, wait)
        except (RouterError, HandlerError) as error:
            if complaint != str(error):
                log.warning("%s; trying again", error)
            complaint = str(error)
            time.sleep(RETRY)


def _choose_modes(governors: Governors, classes: dict[str, str], seconds: float) -> None:
    end = time.monotonic() + seconds
    while (wait := governors.step(classes)) < end - time.monotonic():
        time.sleep(wait)
    time.sleep(max(end - time.monotonic(), 0))


def _publish(file: Path, monitor: Monitor) -> None:
    """Readers see the old report or the new one. A full disk must not stop the decisions."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(json.dumps(monitor.report(), indent=1) + "\n")
        draft.replace(file)
    except OSError as error:
        log.debug("cannot write %s: %s", file, error.strerror)
