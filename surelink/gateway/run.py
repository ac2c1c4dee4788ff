"""`surelink run`: the life of one gateway."""

import json
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from surelink import config as configuration
from surelink import host, privileges, process, runtime
from surelink.config import Config, graph, protection, summary
from surelink.drivers import Driver
from surelink.errors import SurelinkError
from surelink.gateway import lock, monitoring
from surelink.gateway.helper import Helper
from surelink.gateway.router import Router
from surelink.host import isolation, routing

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*STOP_SIGNALS, signal.SIGHUP, signal.SIGCHLD}


def run(config: Config, driver: Driver) -> None:
    """Returns when a signal has stopped the gateway."""
    # Signals are collected where we wait, so none can cut a step, or its undoing, in half.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    manager = os.environ.pop("NOTIFY_SOCKET", "")
    privileges.keep_only(privileges.needed(config.listen_port, _files(config, driver)))
    with lock.hold(config.name) as folder:
        if not lock.wait_for_predecessor(lambda: not _device_exists(config.name)):
            raise SurelinkError(
                f"a device named {config.name} exists; delete it, or rename the file"
            )
        gateway = _Gateway(config, Router(driver, folder), folder)
        try:
            gateway.change_to(config)
            process.say(
                f"{config.name} is running on UDP port {config.listen_port} ({driver.name} driver)"
            )
            _tell_ready(manager)
            gateway.supervise()
        finally:
            gateway.stop()


def block(file: Path) -> None:
    """Puts in place what a stopped gateway would have left."""
    wanted = protection.salvage(file)
    if not wanted.networks:
        raise SurelinkError(f"{file} has no AllowedIPs that can be read; see `surelink check`")
    if not lock.is_held(runtime.folder(wanted.name)):
        try:
            routing.Guards(wanted).install_what_can_be()
        finally:
            isolation.Isolation(wanted).install(wanted.lan_devices)


def unblock() -> None:
    """Removes what stopped gateways have left in place."""
    if running := [folder for folder in runtime.folders_here() if lock.is_held(folder)]:
        name = running[0].name.rpartition("@")[0]
        raise SurelinkError(f"{name} is running, and would be left unguarded; stop it first")
    routing.remove_all()
    isolation.remove(isolation.tables())


class _Gateway:
    def __init__(self, config: Config, router: Router, folder: Path) -> None:
        self.router = router
        self._config, self._folder = config, folder
        self._helpers: list[Helper] = []  # none until it has started
        self._found_lan: list[str] | None = None

    def change_to(self, config: Config) -> None:
        """The guards go up before the graph is loaded. If anything fails, the graph before comes
        back, and only then do the new guards go."""
        guards, isolated = routing.Guards(config), isolation.Isolation(config)
        loads, lan = self.router.loads, isolation.lan_of(config)
        if self._found_lan is not None and not config.lan_devices:
            lan = [device for device in lan if device in self._found_lan]  # an uplink may be down
        try:
            guards.install()
            isolated.install(lan)
            self.router.load(config)
            guards.open_default_routes()
            guards.remove_outdated()
            isolated.confirm(self._folder)
        except BaseException:
            if not self._helpers:
                self.router.stop()
            elif self.router.loads != loads:
                self._go_back()
            guards.undo()
            isolated.undo()
            raise
        self._found_lan = lan if config.isolate and not config.lan_devices else None
        self._config = config
        for helper in self._helpers:
            helper.stop()
        self._helpers = [
            _name_finder(config, self._folder),
            monitoring.Supervisor(config, self._folder),
        ]
        for warning in host.warnings(config):
            process.say(f"warning: {warning}")
        for warning in summary.located_warnings(config):
            process.say(warning)

    def supervise(self) -> None:
        while self.router.process and self.router.process.poll() is None:
            caught = signal.sigtimedwait(_SIGNALS, min(helper.tend() for helper in self._helpers))
            if caught and caught.si_signo in STOP_SIGNALS:
                return
            if caught and caught.si_signo == signal.SIGHUP:
                self._reload()
        assert self.router.process
        if not STOP_SIGNALS & signal.sigpending():  # or a service manager has signalled both of us
            raise SurelinkError(f"the driver {process.fate(self.router.process)}")

    def _go_back(self) -> None:
        """If this fails too, the gateway stops, with all guards in place."""
        try:
            guards = routing.Guards(self._config)
            guards.install()
            self.router.load(self._config)
            guards.open_default_routes()
        except BaseException:
            self.router.stop()
            raise

    def _reload(self) -> None:
        old = self._config
        assert old.file and self.router.process
        try:
            new = configuration.load(old.file)
            how = (
                ""
                if self.router.can_swap_to(new)
                else "; with a LeakBudget, that restarts all paths"
            )
            self.change_to(new)
            process.say(f"{new.name} has reloaded {new.file}{how}")
        except (SurelinkError, OSError) as error:
            if self.router.process.poll() is not None:
                raise SurelinkError(f"neither configuration runs: {error}") from None
            process.say(f"{error}\nsurelink: {old.name} goes on with the old configuration")

    def stop(self) -> None:
        for helper in self._helpers:
            helper.stop()
        self.router.stop()
        if self._helpers:
            shut = "unreachable" + (", and the LAN isolated," if self._config.isolate else "")
            fate = f"Its networks stay {shut} until: {routing.REMOVAL}"
            process.say(f"{self._config.name} has stopped. {fate}")


def _files(config: Config, driver: Driver) -> Iterator[Path]:
    """All that a gateway and its helpers read or write."""
    yield from (driver.executable, driver.build, runtime.root(), runtime.state_root())
    yield from map(Path, (__file__, sys.executable, *filter(None, sys.path)))
    yield from filter(None, (config.file, config.key_log_file, *(cap.file for cap in config.caps)))
    named = [config.private_key_file]
    for peer in config.peers:
        policies = (peer.monitor.policy, peer.monitor.mode_policy)
        named += [peer.preshared_key_file or Path(), *map(Path, policies)]
    yield from filter(Path.is_absolute, named)


def _tell_ready(manager: str) -> None:
    """As sd_notify(3) does."""
    if manager:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(b"READY=1", "\0" + manager[1:] if manager[0] == "@" else manager)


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
        "mark": protection.firewall_mark(config),
        "tunnelled": [str(network) for network in config.routed],
    }
    if files:
        (folder / "names.json").write_text(json.dumps(job))
    command = ["surelink.gateway.name_finder", "names.json"] if files else None
    return Helper("the name finder", command, folder, marks=True)


def _device_exists(name: str) -> bool:
    try:
        return socket.if_nametoindex(name) > 0
    except OSError:
        return False
