"""Has the entities follow when revisions are set aside, or stand again."""

from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, shelf
from rowcall.connectors.warehouse.stores.ledger import ROWS, Ledger, ledger_of
from rowcall.connectors.warehouse.stores.positions import POSITION, Positions
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities import fields
from rowcall.tasks.entities.ranking import Ranking
from rowcall.tasks.entities.regrouping import Regrouping
from rowcall.tasks.entities.withdrawal import Withdrawal


class Turned(NamedTuple):
    regrouping: Regrouping
    refreshed: pl.Series
    """The entities whose fields changed."""


def follow_turned(batch: Batch, warehouse: Warehouse, positions: Positions) -> Turned | None:
    """Updates descriptions, links and entities. Returns None if no turned revision has a row about one."""
    ledger = ledger_of(warehouse, built_in(LEGAL_ENTITY), positions)
    if not positions.turned or (pages := ledger.turned.filter(kind=ROWS)).is_empty():
        return None
    withdrawal = Withdrawal(ledger, batch.settings.identity, batch.salt)
    returned = _bring_back(ledger, pages.join(ledger.set_aside, on="page", how="anti"), withdrawal)
    going = positions.turned & positions.set_aside
    doubtful = entity_records.first_said_in(warehouse, going) if going else pl.DataFrame()
    fallen = withdrawal.drop_unsaid(doubtful, since=pages["first"].sort()[0])
    ledger = ledger.again()
    subjects = _in_doubt(ledger, pl.concat([returned, fallen]))
    withdrawal.doubt_types(subjects)
    regrouping = withdrawal.regroup(meets_conflicts=False)
    shelf.tidy(ledger)
    return Turned(regrouping, fields.refresh(ledger, fields.entities_of(warehouse, subjects), batch.salt))


def _bring_back(ledger: Ledger, pages: pl.DataFrame, withdrawal: Withdrawal) -> pl.Series:
    """Takes these pages' descriptions off the shelf, and returns their primary ids."""
    warehouse, contents = ledger.warehouse, ledger.contents(pages)
    if contents.is_empty():
        return contents
    shelved = shelf.descriptions(warehouse).filter(pl.col(CONTENT).is_in(contents.implode()))
    # Another file may have said the same since, under a content id of its own.
    standing = entity_records.descriptions(warehouse, shelved["_subject"].unique())
    twins = shelved.join(standing.select("_subject", "_digest", twin=CONTENT), on=["_subject", "_digest"]).unique(
        CONTENT
    )
    entries = ledger.read(pages, twins[CONTENT])
    ledger.add(ROWS, entries.join(twins, on=CONTENT, maintain_order="left").with_columns(pl.col("twin").alias(CONTENT)))
    ledger.withdraw(entries)

    shelved = shelved.join(twins, on=CONTENT, how="anti")
    withdrawal.loosen(shelved["_subject"].unique(), shelf.links(warehouse, shelved[CONTENT])["other"])
    shelf.take(warehouse, shelved[CONTENT])
    said = entity_records.descriptions(warehouse, pl.concat([contents, twins["twin"]]))
    since = pages["first"].sort()[0]
    later = said.with_columns(ledger.positions.of_rows()).filter(pl.col(POSITION) > pl.lit(since, pl.Int128))
    withdrawal.find_first_rows(pl.concat([later[CONTENT], shelved[CONTENT]]), since)
    return shelved["_subject"]


def _in_doubt(ledger: Ledger, subjects: pl.Series) -> pl.Series:
    """The primary ids whose fields may have changed: the `subjects`, and those where a turned row had rivals."""
    warehouse, contents = ledger.warehouse, ledger.contents(ledger.turned.filter(kind=ROWS))
    descriptions = entity_records.all_descriptions(warehouse)
    named = descriptions.filter(pl.col(CONTENT).is_in(contents.implode()))["_subject"].unique()
    # With the set-aside revisions, since the ranking may have mattered only while they stood.
    contested = fields.contested(warehouse, descriptions, bool(Ranking.of(ledger.with_set_aside())))
    return pl.concat([subjects, named.filter(named.is_in(contested.implode()))])
