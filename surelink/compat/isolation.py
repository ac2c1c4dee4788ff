"""`surelink.isolation`, on top of `surelink.host`."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from surelink.compat.routing import default_devices, view
from surelink.config import Config
from surelink.config.protection import Protection
from surelink.errors import SurelinkError
from surelink.host import devices, firewall, nft
from surelink.host.wanted import describe
from surelink.status import host_state

LISTING = "isolation.nft"
State = host_state.IsolationState


class Isolation:
    def __init__(self, config: Protection) -> None:
        self._wanted, self._table = describe(config), firewall.isolation_table(config.name)
        self._before: str | None = None

    def install(self, lan: list[str]) -> None:
        if self._wanted.isolate:
            before = nft.listing(self._table)
            body = firewall.isolation(self._wanted, lan, {self._wanted.mark})
            counts = dict.fromkeys(firewall.ISOLATION_DROPS, 0)
            nft.replace(self._table, nft.script_for(self._table, body, counts))
            self._before = before

    def undo(self) -> None:
        if self._before is not None:
            nft.replace(self._table, self._before)

    def confirm(self, folder: Path) -> None:
        if self._wanted.isolate:
            (folder / LISTING).write_text(nft.listing(self._table))
        else:
            (folder / LISTING).unlink(missing_ok=True)
            remove({self._table.name} & set(tables()))


def tables() -> list[str]:
    with closing(nft.Ruleset()) as ruleset:
        return [table.name for table in ruleset.tables() if table.name.startswith("surelink_")]


def remove(names: Iterable[str]) -> None:
    for name in names:
        nft.replace(firewall.Table("inet", name), "")


def state(name: str, folder: Path) -> State | None:
    with suppress(SurelinkError):
        return host_state.ask(folder, 10)[0].isolation
    listing, table = folder / LISTING, firewall.isolation_table(name)
    if not (listing.exists() and listing.read_text() == nft.listing(table)):
        return None
    inside = sorted(nft.names_in(table, "inside"))
    with closing(nft.Ruleset()) as ruleset:
        misplaced = [d for d in sorted(default_devices()) if devices.matches(d, inside)]
        return State(inside, ruleset.counts(table), misplaced)


def lan_of(config: Config) -> list[str]:
    return devices.isolated_lan(config, describe(config), view())
