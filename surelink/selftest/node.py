"""One host: a network namespace, and the processes that run in it."""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from surelink import process

T = TypeVar("T")

PATIENCE = 60.0  # seconds for what is sure to happen; ample even on a machine that is overloaded

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


class NodeError(Exception):
    """Something has failed, or has not happened in time."""


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise NodeError(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(0.02)
    return value


def _checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning_to_this_namespace() -> Iterator[None]:
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        yield
    finally:
        _libc.setns(home, _CLONE_NEWNET)
        os.close(home)


@contextmanager
def inside(namespace_path: str) -> Iterator[None]:
    with open(namespace_path) as namespace, _returning_to_this_namespace():
        _checked(_libc.setns(namespace.fileno(), _CLONE_NEWNET))
        yield


def interrupt_once() -> None:
    """The first signal to stop raises KeyboardInterrupt; later ones cannot cut cleaning short."""

    def interrupt(*_: object) -> None:
        ignore_interrupts()
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, interrupt)


def ignore_interrupts() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


class Node:
    """The namespace has no name in the file system, and its processes die with this one. So
    nothing is left behind, however this process ends."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._processes: list[subprocess.Popen[Any]] = []
        with _returning_to_this_namespace():
            _checked(_libc.unshare(_CLONE_NEWNET))
            self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    @property
    def namespace_path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._namespace}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes that this thread makes meanwhile belong to the node."""
        with _returning_to_this_namespace():
            _checked(_libc.setns(self._namespace, _CLONE_NEWNET))
            yield

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.entered():
            return socket.socket(family, kind, protocol)

    def spawn(self, *command: object, **options: Any) -> subprocess.Popen[str]:
        """Takes subprocess.Popen's options. The process ends with the node, or with this thread."""
        options.setdefault("stdin", subprocess.DEVNULL)
        with self.entered():
            child = subprocess.Popen(
                [str(word) for word in command],
                text=True,
                start_new_session=True,
                preexec_fn=process.die_with_parent(),
                **options,
            )
        self._processes = [p for p in self._processes if p.poll() is None] + [child]
        return child

    def run(
        self,
        *command: object,
        check: bool = True,
        timeout: float = PATIENCE,
        script: str = "",
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        child = self.spawn(*command, stdin=pipe, stdout=pipe, stderr=pipe, **options)
        try:
            out, err = child.communicate(script, timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            child.communicate()
            raise NodeError(f"{self.name}: {command[0]} took over {timeout:g} s") from None
        if check and child.returncode != 0:
            raise NodeError(f"{self.name}: {' '.join(map(str, command))}: {(err or out).strip()}")
        return subprocess.CompletedProcess(child.args, child.returncode, out, err)

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", script="\n".join(commands) + "\n")

    def sysctl(self, setting: str, value: object) -> None:
        with self.entered():
            Path("/proc/sys", setting.replace(".", "/")).write_text(str(value))

    def close(self) -> None:
        for child in self._processes:
            child.terminate()
        for child in self._processes:
            process.stop(child)
        self._end_strays()
        os.close(self._namespace)

    def _end_strays(self) -> None:
        """Whatever was started on the node, and has left its parent, would keep it alive."""
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                here = os.path.samestat((entry / "ns/net").stat(), os.fstat(self._namespace))
                if here and int(entry.name) != os.getpid():
                    os.kill(int(entry.name), signal.SIGKILL)
