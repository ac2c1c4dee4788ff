"""The monitor as a process that outlasts its router."""

import json
import logging
import os
import time
from pathlib import Path
from typing import NoReturn

from ppm import policy
from ppm.clickfs import connect
from ppm.handlers import HandlerError, RouterError
from ppm.monitor import Monitor
from ppm.settings import SettingsByName

RETRY = 0.25  # seconds

log = logging.getLogger("ppm")


def run(router: Path, settings: SettingsByName, report_file: Path | None = None) -> NoReturn:
    """`router` is a control socket or a clickfs folder. Raises SettingsError for a bad policy."""
    files = {entry.policy for entry in (settings.default, *settings.by_prefix.values())}
    policies = {file: policy.load(file) for file in files}
    complaint = ""
    while True:
        try:
            with connect(router) as handlers:
                monitor, reported = Monitor(handlers, settings, policies), 0
                while True:
                    wait = monitor.step()
                    if not monitor.report() and wait and complaint != "empty":
                        log.warning("the graph has no StealthSampler; waiting for one")
                    complaint = "" if monitor.report() else "empty"
                    if report_file and monitor.tick != reported:
                        _publish(report_file, monitor)
                    reported = monitor.tick
                    time.sleep(wait)
        except (RouterError, HandlerError) as error:
            if complaint != str(error):
                log.warning("%s; trying again", error)
            complaint = str(error)
            time.sleep(RETRY)


def _publish(file: Path, monitor: Monitor) -> None:
    """Readers see the old report or the new one. A full disk must not stop the decisions."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(json.dumps(monitor.report(), indent=1) + "\n")
        draft.replace(file)
    except OSError as error:
        log.debug("cannot write %s: %s", file, error.strerror)
