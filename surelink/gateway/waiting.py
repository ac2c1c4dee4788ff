"""What `surelink run` waits for, besides the host's news: signals, and callers for a report."""

import ctypes
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*STOP_SIGNALS, signal.SIGHUP, signal.SIGCHLD}
MOST_CALLERS = 32  # at once
SEND_PATIENCE = 0.2  # seconds; a usual report fits in the socket's buffer


class Signals:
    """They are collected where we wait, so none can cut a step, or its undoing, in half."""

    def __init__(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        mask = (ctypes.c_ulong * 32)(sum(1 << number - 1 for number in _SIGNALS))
        self._descriptor: int = ctypes.CDLL(None).signalfd(-1, mask, os.O_CLOEXEC)

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def take(self) -> set[int]:
        return {caught.si_signo for caught in iter(lambda: signal.sigtimedwait(_SIGNALS, 0), None)}


class Callers:
    def __init__(self, path: Path) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        self._listener.bind(str(path))
        self._listener.listen(MOST_CALLERS)
        self._listener.setblocking(False)

    def fileno(self) -> int:
        return self._listener.fileno()

    def close(self) -> None:
        self._listener.close()

    @contextmanager
    def waiting(self, answer: Callable[[], bytes]) -> Iterator[bool]:
        """Whether any have called by now. They get the answer afterwards."""
        with ExitStack() as cleanup:
            callers: list[socket.socket] = []
            with suppress(OSError):
                while len(callers) < MOST_CALLERS:
                    callers.append(cleanup.enter_context(self._listener.accept()[0]))
            yield bool(callers)
            data = answer() if callers else b""
            for caller in callers:
                with suppress(OSError):
                    caller.settimeout(SEND_PATIENCE)
                    caller.sendall(data)
