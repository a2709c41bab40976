"""Sums up what a regrouping changed, in counts and in words, for a batch's report or an entry of its own."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log
from rowcall.connectors.warehouse.stores.entity_records import entity_id
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.outcomes import REGROUP
from rowcall.contracts.reports import BatchReport, blank_report
from rowcall.tasks.entities.resolution import Resolution

log = logging.getLogger("rowcall")

_MOVE = pl.Schema(dict.fromkeys(("primary_id", "was_entity", "entity"), pl.Int64()))
_NAMED = 3
_WAS, _NOW, _PRIMARY = pl.col("was_entity"), pl.col("entity"), pl.col("primary_id")
_WORDS = {
    "parted": "parted from others",
    "merged": "merged into others",
    "traded": "gave identifiers to another",
    "went": "went",
    "returned": "came back",
    "identifiers_shared": "newly shared",
    "identifiers_freed": "no longer shared",
    "links_refused": "newly refused",
    "links_freed": "no longer refused",
}


@dataclass(frozen=True)
class Regrouping:
    """How the entities and their conflicts differ from before."""

    moves: pl.DataFrame = field(default_factory=_MOVE.to_frame)
    """Each `primary_id` that is in another `entity` than it was. Either may be null, where no row has it."""
    conflicts: Counter[str] = field(default_factory=Counter)
    """How many identifiers are newly shared or freed, and how many links newly refused or freed."""

    @classmethod
    def of(cls, judged: Resolution, was_refused: pl.DataFrame) -> "Regrouping":
        """The result of judging every conflict afresh. `was_refused` has the ends of the links refused before."""
        is_shared, was_shared = judged.nodes["is_shared"], judged.nodes["was_shared"]
        refused = judged.links.filter("is_refused").select(was_refused.columns)
        conflicts = Counter(
            identifiers_shared=int((is_shared & ~was_shared).sum()),
            identifiers_freed=int((was_shared & ~is_shared).sum()),
            links_refused=refused.join(was_refused, on=refused.columns, how="anti").height,
            links_freed=was_refused.join(refused, on=refused.columns, how="anti").height,
        )
        return cls(judged.moves.select(_MOVE.names()), +conflicts)

    @classmethod
    def of_stored(cls, resolution: Resolution) -> "Regrouping":
        """How a batch's rows move the identifiers that had an entity before."""
        return cls(resolution.moves.select(_MOVE.names()).drop_nulls("was_entity"))

    def then(self, later: "Regrouping") -> "Regrouping":
        """The net change of this regrouping and a later one."""
        moves = pl.concat([self.moves, later.moves])
        net = moves.group_by("primary_id", maintain_order=True).agg(_WAS.first(), _NOW.last())
        return Regrouping(net.filter(_WAS.ne_missing(_NOW)), self.conflicts + later.conflicts)

    def counts(self) -> Counter[str]:
        if self.moves.is_empty():
            return +self.conflicts
        moves, is_new, is_lost = self.moves, _NOW == _PRIMARY, _WAS == _PRIMARY
        # An entity's other primary ids go along with the lowest, which is its number.
        along = moves.filter(is_new | is_lost)
        traded = self._between().join(along, on=["was_entity", "entity"], how="anti")
        return self.conflicts + Counter(
            parted=moves.filter(is_new, _WAS.is_not_null()).height,
            merged=moves.filter(is_lost, _NOW.is_not_null()).height,
            traded=traded["was_entity"].n_unique(),
            went=moves.filter(is_lost, _NOW.is_null()).height,
            returned=moves.filter(is_new, _WAS.is_null()).height,
        )

    def entity_counts(self) -> Counter[str]:
        """What it adds to a batch's entity counts."""
        counts = self.counts()
        conflicts = {name: counts[name] for name in ("identifiers_shared", "links_refused")}
        return Counter(entities_merged=counts["merged"], **conflicts)

    def changes(self, refreshed: pl.Series | None = None) -> dict[str, int]:
        """How many entities were `added` and `removed`, and how many others `changed`: by a move, or as `refreshed`."""
        added, removed = (self.moves.filter(side == _PRIMARY)["primary_id"] for side in (_NOW, _WAS))
        sides = [self.moves["was_entity"], self.moves["entity"], *([] if refreshed is None else [refreshed])]
        touched = pl.concat(sides).drop_nulls().unique()
        changed = touched.filter(~touched.is_in(pl.concat([added, removed]).implode()))
        return {"added": added.len(), "changed": changed.len(), "removed": removed.len()}

    def notes(self, cause: str, salt: str) -> list[str]:
        """A note with the counts and the first entities' ids, or none if nothing changed."""
        if not (counts := self.counts()):
            return []
        groups = {"Entities": list(_WORDS)[:5], "Identifiers": list(_WORDS)[5:7], "Links": list(_WORDS)[7:]}
        sentences = [f"{noun}: {text}." for noun, names in groups.items() if (text := _listed(counts, names))]
        between = self._between().sort("was_entity", "entity")
        if ids := between.head(_NAMED).select(entity_id(_WAS, salt).alias("was"), entity_id(_NOW, salt)).rows():
            pairs = ", ".join(f"from {was} to {now}" for was, now in ids)
            sentences.append(f"Identifiers went {pairs}{' and more' * (between.height > _NAMED)}.")
        return [" ".join([f"Regrouped by {cause}.", *sentences])]

    def _between(self) -> pl.DataFrame:
        """Each pair of entities between which some primary id moved."""
        return self.moves.select("was_entity", "entity").drop_nulls().unique()


def _listed(counts: Counter[str], names: Sequence[str]) -> str:
    return ", ".join(f"{counts[name]:,} {_WORDS[name]}" for name in names if counts[name])


def log_regrouping(
    warehouse: Warehouse, regrouping: Regrouping, cause: str, salt: str, run_id: str
) -> BatchReport | None:
    """Gives a regrouping that no batch made an entry of its own in the batch log, unless it changed nothing."""
    if not (notes := regrouping.notes(cause, salt)):
        return None
    report = blank_report(str(uuid4()), run_id, REGROUP, datetime.now(UTC)) | {
        "notes": notes,
        "entities": dict(regrouping.entity_counts()),
        "changes": {LEGAL_ENTITY: regrouping.changes()},
    }
    batch_log.write_batch(warehouse, report, None, {})
    # Any command may be the one that regroups, and most print no report.
    log.warning("%s", *notes)
    return report
