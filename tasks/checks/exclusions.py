"""Rejects rows for what only the whole file, or the warehouse, can show. An earlier pass over the file found them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.readers.block import PLACE
from rowcall.contracts.workspace.relations import Reference
from rowcall.tasks.batch import Batch
from rowcall.tasks.mapped.block import MappedRows
from rowcall.tasks.records.relations import reject_orphans

_CONFLICT = (
    "The row's first identifier is shared by several people, so it names none of them. Put one of their own first;"
    " see `rowcall entity conflicts`."
)
_DUPLICATE = "The row creates a record that exists with other values. Send it as an update, or discard it."


@dataclass(frozen=True)
class Exclusions:
    """The rows to reject in the next pass."""

    shared: pl.Series = field(default_factory=lambda: pl.Series([], dtype=pl.UInt128))
    """Hashes of the identifiers that several people share."""
    orphans: Sequence[tuple[Reference, pl.Series]] = ()
    """Pairs of a relation and its missing parents. A row that refers to one of those parents is an orphan."""
    duplicates: pl.DataFrame | None = None
    """The creates whose records exist."""
    last_row: bool = False
    """Whether to reject the last row, because the file may be cut off in the middle of it."""


def reject_excluded(batch: Batch, mapped: MappedRows, exclusions: Exclusions) -> None:
    rows, problems = mapped.rows, mapped.problems
    for reference, missing in exclusions.orphans:
        if reference.child == rows.mapping.dataset.id:
            reject_orphans(reference, missing, mapped.values, ~mapped.transformed.is_tombstone, problems)
    if mapped.subjects and exclusions.shared.len():
        is_shared = mapped.subjects.first("hash", rows.height).is_in(exclusions.shared.implode())
        problems.add("resolve", "identity_conflict", _CONFLICT, is_shared.fill_null(False))
    for party, named in mapped.parties if exclusions.shared.len() else ():
        is_shared = named.first("hash", rows.height).is_in(exclusions.shared.implode()).fill_null(False)
        problems.add("resolve", "identity_conflict", f"In `{party.name}`: {_CONFLICT}", is_shared, party.name)
    if (duplicates := exclusions.duplicates) is not None:
        places = rows.origin.select(batch.step(rows.mapping.id, pl.col("item")), _order=batch.order(pl.col(PLACE)))
        matches = places.with_row_index("row").join(duplicates, on=duplicates.columns, how="semi")
        problems.add_rows("upsert", "duplicate_key", _DUPLICATE, matches["row"])
