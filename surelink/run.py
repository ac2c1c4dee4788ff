"""`surelink run`: the life of one gateway."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppm.handlers import ControlSocket, RouterError
from surelink import cpus, graph, isolation, monitoring, process, routing, runtime
from surelink.config import Config
from surelink.drivers import Driver
from surelink.errors import SurelinkError
from surelink.helper import Helper

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
START_TIMEOUT = 15.0
PREDECESSOR_TIMEOUT = 1.0  # for a killed gateway's lock and device to go


def run(config: Config, driver: Driver) -> None:
    """Returns when a signal has stopped the gateway."""
    # Signals are collected where we wait, so none can cut a step, or its undoing, in half.
    signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP_SIGNALS, signal.SIGCHLD})
    with _claim(config.name) as folder:
        if not _soon(lambda: not _device_exists(config.name)):
            raise SurelinkError(
                f"a device named {config.name} exists; delete it, or rename the file"
            )
        guards = routing.Guards(config)
        isolated = isolation.Isolation(config)
        router = None
        try:
            guards.install()
            isolated.install(folder)
            helpers = [_name_finder(config, folder), monitoring.Supervisor(config, folder)]
            router = _spawn(config, driver, folder)
            _await_start(router, folder / "control")
            guards.open_default_routes()
            guards.remove_outdated()
            isolated.remove_outdated()
        except BaseException:
            if router:
                process.stop(router)
            guards.undo()
            isolated.undo()
            raise
        process.say(
            f"{config.name} is running on UDP port {config.listen_port} ({driver.name} driver)"
        )
        try:
            _supervise(router, helpers)
        finally:
            for helper in helpers:
                helper.stop()
            process.stop(router)
            shut = "unreachable" + (", and the LAN isolated," if config.isolate else "")
            process.say(
                f"{config.name} has stopped. Its networks stay {shut} until: {routing.REMOVAL}"
            )


def unblock() -> None:
    """Removes what stopped gateways have left in place."""
    if running := [folder for folder in runtime.folders_here() if _is_claimed(folder)]:
        name = running[0].name.rpartition("@")[0]
        raise SurelinkError(f"{name} is running, and would be left unguarded; stop it first")
    routing.remove_all()
    isolation.remove(isolation.tables())


def _is_claimed(folder: Path) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(lock)


@contextmanager
def _claim(name: str) -> Iterator[Path]:
    """An empty folder that only this process uses, and only its user can enter."""
    folder = runtime.folder(name)
    locks: list[int] = []

    def try_lock() -> bool:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(
                os.fstat(lock), folder.stat()
            ):  # its last owner may have removed it
                locks.append(lock)
                return True
        except (BlockingIOError, FileNotFoundError):
            pass
        os.close(lock)
        return False

    try:
        if not _soon(try_lock):
            raise SurelinkError(f"{name} is already running; see `surelink status {name}`")
    except OSError as error:
        raise SurelinkError(f"cannot use {folder}: {error.strerror}; run this as root") from None
    try:
        for stale in ("control", isolation.LISTING):
            (folder / stale).unlink(missing_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(locks[0])


def _spawn(config: Config, driver: Driver, folder: Path) -> "subprocess.Popen[bytes]":
    (folder / "graph.click").write_bytes(os.fsencode(graph.render(config)))
    _make_state_folder(config)
    # Whoever could swap the graph would be outside a leak budget.
    swapping = [] if any(peer.budget for peer in config.peers) else ["--allow-reconfigure"]
    return subprocess.Popen(
        [driver.executable, *swapping, "--unix-socket", "control", "graph.click"],
        cwd=folder,
        env=driver.environment,
        stdin=subprocess.DEVNULL,
        umask=0o077,
        start_new_session=True,  # Ctrl-C is for us to pass on
        preexec_fn=process.die_with_parent(),
    )


def _name_finder(config: Config, folder: Path) -> Helper:
    files = {
        graph.endpoint_file(f"{graph.peer_name(peer)}_{number}"): list(map(str, path.targets))
        for peer in config.peers
        for number, path in enumerate(peer.paths)
        if path.has_names
    }
    job = {
        "files": files,
        "servers": list(map(str, config.resolvers)),
        "mark": routing.firewall_mark(config),
        "tunnelled": [str(network) for network in config.networks if network.prefixlen > 0],
    }
    if files:
        (folder / "names.json").write_text(json.dumps(job))
    return Helper("the name finder", ["surelink.names", "names.json"] if files else None, folder)


def _make_state_folder(config: Config) -> None:
    caps = [cap for peer in config.peers for cap in (peer.cap, *(path.cap for path in peer.paths))]
    try:
        if any(cap and not cap.file for cap in caps):
            runtime.state_root().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot make {runtime.state_root()}: {error.strerror}; set UsageFile"
        raise SurelinkError(problem) from None


def _await_start(router: "subprocess.Popen[bytes]", control: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while router.poll() is None:
        try:
            with ControlSocket(control, timeout=START_TIMEOUT) as handlers:
                if cpu := handlers.read("socket.sender_cpu"):
                    cpus.keep_off(int(cpu))
            return
        except RouterError as error:
            if time.monotonic() > deadline:
                raise SurelinkError(f"the graph did not start: {error}") from None
            time.sleep(0.01)
    raise SurelinkError("the graph did not start, for the reason above; nothing is left changed")


def _supervise(router: "subprocess.Popen[bytes]", helpers: list[Helper]) -> None:
    while router.poll() is None:
        wait = min(helper.tend() for helper in helpers)
        caught = signal.sigtimedwait({*STOP_SIGNALS, signal.SIGCHLD}, wait)
        if caught and caught.si_signo in STOP_SIGNALS:
            return
    if STOP_SIGNALS & signal.sigpending():
        return  # a service manager has signalled both of us
    raise SurelinkError(f"the driver {process.fate(router)}")


def _device_exists(name: str) -> bool:
    try:
        return socket.if_nametoindex(name) > 0
    except OSError:
        return False


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PREDECESSOR_TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
