"""Keeping a gateway's nftables tables as they should be."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from surelink.errors import SurelinkError
from surelink.host import firewall, nft
from surelink.host.firewall import Table


@dataclass(frozen=True)
class _Loaded:
    body: str
    listing: str | None  # as the kernel gave it back; none if that is not known


class Tables:
    def __init__(self, gateway: str, ruleset: nft.Ruleset, own: Iterable[Table]) -> None:
        self.refused: dict[Table, str] = {}  # with the reason
        self.in_doubt = False  # whether somebody may have changed one since it was last compared
        self._gateway, self._ruleset = gateway, ruleset
        self._own = set(own)
        self._loaded: dict[Table, _Loaded] = {}
        self._counts: dict[Table, dict[str, int]] = {}
        self._generation = 0

    def present(self) -> set[Table]:
        return self._own.intersection(self._ruleset.tables())

    def restore(self, listings: Mapping[Table, str]) -> None:
        """Those that have no listing go."""
        self._loaded.clear()
        for table in self.present() | listings.keys():
            with suppress(SurelinkError):  # the failure that led here is the one to report
                nft.replace(table, listings.get(table, ""))

    def holds(self, table: Table) -> bool:
        return table in self._loaded

    def counts(self, table: Table) -> dict[str, int]:
        """They go on from where they were when the table was last seen."""
        names = firewall.counters_of(table, self._gateway)
        known = self._counts.setdefault(table, dict.fromkeys(names, 0))
        for name, count in self._ruleset.counts(table).items():
            if name in known:
                known[name] = max(known[name], count)
        return dict(known)

    def keep(self, bodies: Mapping[Table, str], removes: bool = True) -> list[Table]:
        """Returns those that somebody had changed or removed. With `removes`, others of this
        gateway go."""
        damaged = self._damaged()
        for table in damaged:
            del self._loaded[table]
        self.refused = {}
        for table, body in bodies.items():
            loaded = self._loaded.get(table)
            if not loaded or loaded.body != body or loaded.listing is None:
                self._load(table, body)
        if removes:
            for table in self.present().difference(bodies):
                self._load(table, None)
        self.in_doubt |= any(loaded.listing is None for loaded in self._loaded.values())
        return damaged

    def _damaged(self) -> list[Table]:
        generation, doubted = self._ruleset.generation(), self.in_doubt
        unchanged, self.in_doubt = generation == self._generation, False
        if unchanged or not doubted:
            return []
        self._generation, present = generation, self._ruleset.tables()
        return [
            table
            for table, loaded in self._loaded.items()
            if table not in present or (loaded.listing and loaded.listing != nft.listing(table))
        ]

    def _load(self, table: Table, body: str | None) -> None:
        self._loaded.pop(table, None)
        before = self._ruleset.generation()
        try:
            nft.replace(table, nft.script_for(table, body, self.counts(table)) if body else "")
        except SurelinkError as error:
            self.refused[table] = str(error)
            return
        listing = nft.listing(table) if body else ""
        alone = self._ruleset.generation() == before + 1  # or the listing may not be of our text
        if body:
            self._loaded[table] = _Loaded(body, listing if alone else None)
        if alone and (before == self._generation or self._loaded.keys() <= {table}):
            self._generation = before + 1
