"""`surelink reload`: has a running gateway read its file again, and waits for the outcome."""

import os
import signal

from surelink import runtime
from surelink.errors import SurelinkError
from surelink.status import host_state

PATIENCE = 180.0  # seconds; a graph that fails may take a minute to start, and so may the old one


def reload(name: str) -> None:
    if not (control := runtime.control_socket(name)):
        raise SurelinkError(f"{name} is not running")
    if not (control.parent / host_state.SOCKET).exists():
        raise SurelinkError(f"{name} is starting, or an earlier version runs it; restart it")
    before, pid = host_state.ask(control.parent, PATIENCE)
    try:
        if not pid:
            raise SurelinkError(f"{name} runs in another process namespace; reload it from there")
        os.kill(pid, signal.SIGHUP)
    except OSError as error:
        raise SurelinkError(f"cannot signal {name}: {error.strerror}") from None
    try:
        after, _ = host_state.ask(control.parent, PATIENCE)  # it takes signals before callers
    except SurelinkError:
        cause = host_state.last_failure(name) or "see its output"
        raise SurelinkError(f"{name} has stopped, or does not answer: {cause}") from None
    if after.reload_error or after.reloads == before.reloads:
        raise SurelinkError(f"{name} goes on with the old configuration:\n{after.reload_error}")
