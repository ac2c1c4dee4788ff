"""A Python process that `surelink run` keeps going beside a gateway."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from surelink import privileges, process, sandbox

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # seconds before a restart


class Helper:
    def __init__(
        self,
        title: str,
        command: list[str] | None,
        folder: Path,
        marks: bool = False,
        hidden: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        """`command` is a module and its arguments; without one, nothing is started. It has no
        power over the network, unless it `marks` its packets. It cannot read the `hidden` files."""
        self.is_wanted, self._hidden = command is not None, hidden
        self._without = privileges.OF_GATEWAY - ({privileges.NET_ADMIN} if marks else set())
        self._title, self._command, self._folder = title, command, folder
        self._child: subprocess.Popen[bytes] | None = None
        self._started = self._pause = 0.0

    def tend(self) -> float:
        """Starts it if that is due. Returns the seconds until it wants another call."""
        now = time.monotonic()
        if self._child and self._child.poll() is not None:
            lasted = now - self._started > LONGEST_PAUSE
            self._pause = (
                FIRST_PAUSE if lasted else min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
            )
            process.say(
                f"{self._title} {process.fate(self._child)}; it restarts in {self._pause:g} s"
            )
            self._child, self._started = None, now + self._pause
        if self._child or not self._command:
            return 3600
        if now < self._started:
            return self._started - now
        try:
            self._child, self._started = self._spawn(self._command), now
        except OSError as error:
            process.say(f"cannot start {self._title}: {error.strerror}")
            self._started = now + LONGEST_PAUSE
        return LONGEST_PAUSE

    def _spawn(self, command: list[str]) -> "subprocess.Popen[bytes]":
        with sandbox.hiding(self._hidden()) as rules:
            return subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=self._folder,
                env=process.python_environment(),
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                preexec_fn=process.die_with_parent(self._without, rules),
            )

    def stop(self) -> None:
        if self._child:
            process.stop(self._child)
