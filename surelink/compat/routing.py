"""`surelink.routing`, on top of `surelink.host`."""

from contextlib import closing
from dataclasses import replace

from surelink.config import Config
from surelink.config.protection import MARKS, Protection, firewall_mark
from surelink.gateway.blocking import raise_refusal
from surelink.host import devices, routes, wanted
from surelink.host.keeper import Keeper, Saved
from surelink.host.kernel import Kernel, View
from surelink.host.prefixes import Prefix

__all__ = ["MARKS", "firewall_mark"]

PROTOCOL = str(wanted.PROTOCOL)
RULE_PRIORITY = routes.USUAL_PRIORITY
REMOVAL = "surelink unblock"


def view() -> View:
    with closing(Kernel()) as kernel:
        return kernel.view()


def unrouted(device: str, prefixes: list[str]) -> list[str]:
    now = view()
    routed = {route.prefix for route in now.routes if device in now.devices_of(route)}
    return [str(prefix) for prefix in map(Prefix.of, prefixes) if prefix not in routed]


def wan_devices(config: Config) -> set[str]:
    return devices.uplinks(wanted.describe(config), view())


def default_devices() -> set[str]:
    return devices.with_default_route(view())


def addressed_devices() -> set[str]:
    return devices.addressed(view())


def remove_all() -> None:
    with closing(Keeper("")) as keeper:
        raise_refusal(keeper.lift_all())
        keeper.remove_tables(t for t in keeper.ruleset.tables() if t.name.startswith("surelink."))


class Guards:
    def __init__(self, config: Protection) -> None:
        self._wanted = replace(wanted.describe(config), isolate=False, dns=())
        self._saved: Saved | None = None

    def _keep(self, preparing: bool) -> None:
        with closing(Keeper(self._wanted.name, minds_isolation=False)) as keeper:
            self._saved = self._saved or keeper.save(self._wanted)
            raise_refusal(keeper.keep(self._wanted, (), preparing), ("firewall",))

    def install(self) -> None:
        self._keep(preparing=True)

    def open_default_routes(self) -> None:
        self._keep(preparing=False)

    install_what_can_be = install
    remove_outdated = open_default_routes

    def undo(self) -> None:
        if self._saved:
            with closing(Keeper(self._wanted.name, minds_isolation=False)) as keeper:
                keeper.restore(self._wanted, self._saved)
