"""`surelink block` and `unblock`: the guards of a gateway that does not run."""

from contextlib import closing
from pathlib import Path

from surelink import runtime
from surelink.config import protection
from surelink.errors import SurelinkError
from surelink.gateway import lock
from surelink.host import firewall, resolver, routes
from surelink.host.keeper import Changes, Keeper
from surelink.host.prefixes import Prefix, PrefixMap
from surelink.host.routes import Purpose
from surelink.host.wanted import Wanted, describe
from surelink.status import host_state

PATIENCE = 10.0


def raise_refusal(changes: Changes, tolerated: tuple[str, ...] = ()) -> None:
    for part, reason in changes.refused.items():
        if part not in tolerated:
            raise SurelinkError(f"cannot set up the {part}: {reason}")


def block(file: Path) -> None:
    """Puts in place what a stopped gateway would have left. A failure is raised only after all
    else is in place."""
    wanted = describe(salvaged := protection.salvage(file))
    if not lock.is_held(runtime.folder(wanted.name)):
        with closing(Keeper(wanted.name)) as keeper:
            lan = wanted.lan_devices or keeper.last_isolated_lan(wanted.name)
            raise_refusal(keeper.keep(wanted, lan, preparing=True))
    if not salvaged.networks:
        raise SurelinkError(f"{file} has no AllowedIPs that can be read; see `surelink check`")


def unblock(name: str | None = None, prefix: Prefix | None = None) -> None:
    """Removes what one gateway has left in place, or one prefix of it; or what all have left."""
    running = [f.name.rpartition("@")[0] for f in runtime.folders_here() if lock.is_held(f)]
    if name is None and running:
        raise SurelinkError(
            f"{running[0]} is running, and would be left unguarded; stop it first, or name another"
        )
    with closing(Keeper(name or "")) as keeper:
        if name is None:
            raise_refusal(keeper.lift_all())
            keeper.remove_tables(keeper.ruleset.tables())
        elif prefix and name in running:
            _ask_to_free(name, prefix)
        elif prefix:
            _unblock_prefix(keeper, Wanted(name), prefix)
        elif name in running:
            raise SurelinkError(f"{name} is running, and would be left unguarded; stop it first")
        else:
            _unblock_gateway(keeper, Wanted(name))


def _unblock_gateway(keeper: Keeper, wanted: Wanted) -> None:
    own = routes.own_routes(wanted, keeper.kernel.view())
    if not own and set(keeper.ruleset.tables()).isdisjoint(firewall.tables_of(wanted.name)):
        print(f"{wanted.name} blocks nothing")
    raise_refusal(keeper.lift(wanted, own, keeps_mark=False))
    keeper.remove_tables(firewall.tables_of(wanted.name))
    resolver.remove(wanted.name)  # which one that was killed has left
    for held in runtime.root().glob(f"{runtime.folder(wanted.name).name}.*_persist"):
        held.unlink()


def _ask_to_free(name: str, prefix: Prefix) -> None:
    folder = runtime.folder(name)
    if str(prefix) not in host_state.ask(folder, PATIENCE)[0].host.retired:
        raise SurelinkError(
            f"{name} is running, and {prefix} is none of the prefixes that it has left behind; "
            "take it out of the file, and reload"
        )
    try:
        (folder / host_state.FREED).write_text(str(prefix))
    except OSError as error:
        raise SurelinkError(f"cannot write in {folder}: {error.strerror}") from None
    if str(prefix) in host_state.ask(folder, PATIENCE)[0].host.retired:
        raise SurelinkError(f"{name} has not freed {prefix}; try again")


def _unblock_prefix(keeper: Keeper, wanted: Wanted, prefix: Prefix) -> None:
    own = routes.own_routes(wanted, keeper.kernel.view())
    homes = {route for route in own if routes.purpose(route) == Purpose.HOME}
    guards = routes.guarded_by(own)
    if prefix not in guards | {route.prefix for route in homes}:
        wider = PrefixMap(dict.fromkeys(guards, True)).around(prefix)
        hint = f", only all of {wider}; for an exception, use Bypass" if wider else ""
        raise SurelinkError(f"{wanted.name} does not block {prefix} by itself{hint}")
    staying = PrefixMap(dict.fromkeys(guards - {prefix}, True))
    needless = {route for route in own - homes if not staying.get(route.prefix)}
    leaving = needless | {route for route in own if route.prefix == prefix or not staying.values}
    raise_refusal(keeper.lift(wanted, leaving, keeps_mark=True))
    keeper.follow_routes(wanted)
