"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ppm import logs
from surelink import privileges, sandbox

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None, use_errno=True)


def die_with_parent(without: Iterable[int] = (), rules: int | None = None) -> Callable[[], None]:
    """A `preexec_fn` for subprocess. It holds even if the parent gets SIGKILL. The child also loses
    the capabilities in `without`, and then enters the sandbox that has those `rules`."""
    parent = os.getpid()

    def prepare() -> None:
        if without:
            privileges.keep_only(privileges.held() - set(without))
        if rules is not None:
            sandbox.enter(rules)
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    return prepare


def python_environment() -> dict[str, str]:
    """For a child that runs one of our modules, wherever they are installed."""
    paths = filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": ":".join(paths), "OPENBLAS_NUM_THREADS": "1"}


def stop(process: "subprocess.Popen[Any]", patience: float = 5.0) -> int:
    """Asks the process to end, insists after `patience` seconds, and returns its exit status."""
    process.terminate()
    try:
        return process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def fate(process: "subprocess.Popen[Any]") -> str:
    """Of one that has ended."""
    status = process.returncode
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def say(text: str) -> None:
    logs.to_stderr("surelink", "surelink: %(message)s").info("%s", text, stacklevel=2)
