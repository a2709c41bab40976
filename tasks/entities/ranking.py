"""Ranks the sources of entities' fields, as `identity.prefer` says."""

from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.ledger import ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import revision_of


@dataclass(frozen=True)
class Ranking:
    """The ranking that the stored entities follow. It is false if it tells no two sources with standing rows apart."""

    ranks: dict[str, pl.Series]
    """By field: the rank of each revision's source, at the revision's number. The lowest is the best."""

    @classmethod
    def of(cls, ledger: Ledger) -> "Ranking":
        ranks, sources = {}, ledger.positions.files["source_id"]
        for field, listed in metadata.PREFERRED_SOURCES.read(ledger.warehouse).items():
            by_revision = sources.replace_strict(listed, range(len(listed)), default=len(listed), return_dtype=pl.Int32)
            if by_revision.gather(ledger.pages(ROWS)["revision"]).n_unique() > 1:
                ranks[field] = by_revision
        return cls(ranks)

    def __bool__(self) -> bool:
        return bool(self.ranks)

    def keep_best(self, descriptions: pl.DataFrame) -> pl.DataFrame:
        """Blanks each value for which its `entity` has one from a better source. `_order` tells a row's source."""
        kept = []
        for field in (field for field in self.ranks if field in descriptions and descriptions[field].count()):
            rank = pl.when(pl.col(field).is_not_null()).then(
                pl.lit(self.ranks[field]).gather(revision_of(pl.col("_order")))
            )
            kept.append(pl.when(rank == rank.min().over("entity")).then(field).alias(field))
        return descriptions.with_columns(kept)
