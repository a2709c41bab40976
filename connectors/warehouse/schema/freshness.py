"""The query of the view `freshness`. It is one statement of the same size for any number of datasets."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import array

from rowcall.connectors.warehouse.base import Query
from rowcall.connectors.warehouse.stores.ledger import ROWS
from rowcall.connectors.warehouse.stores.revisions import SET_ASIDE
from rowcall.connectors.warehouse.tables import BATCHES, LEDGER, OUTCOMES, REJECTIONS, REVISIONS, rejection_count
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.workspace.loading import Definitions


def freshness(definitions: Definitions) -> Query:
    written = [mapping.dataset.id for mapping in definitions.mappings.values()]
    names = sa.select(_each(list(dict.fromkeys([*definitions.tables, *written]))).label("dataset")).subquery()
    loads = BATCHES.c.batch_id == OUTCOMES.c.batch_id
    set_aside = sa.select(REVISIONS.c.revision).where(REVISIONS.c.state.in_(SET_ASIDE))
    is_standing = (LEDGER.c.kind == ROWS) & LEDGER.c.revision.not_in(set_aside)
    loaded_at = _by_dataset(OUTCOMES, sa.func.max(BATCHES.c.finished_at), loads)
    status = _last_status(definitions)
    still_open = _by_dataset(REJECTIONS, rejection_count(), REJECTIONS.c.status == OPEN)
    newest = _by_dataset(LEDGER, sa.func.max(LEDGER.c.last_at), is_standing)
    joined: sa.FromClause = names
    for figures in (loaded_at, status, still_open, newest):
        joined = joined.outerjoin(figures, figures.c.dataset == names.c.dataset)
    columns: list[Any] = [
        names.c.dataset,
        loaded_at.c.figure.label("last_loaded_at"),
        status.c.status,
        sa.cast(sa.func.coalesce(still_open.c.figure, 0), sa.BigInteger).label("open_rejections"),
        newest.c.figure.label("newest_occurred_at"),
    ]
    return sa.select(*columns).select_from(joined).order_by(names.c.dataset)


def _last_status(definitions: Definitions) -> sa.Subquery:
    """The status of each dataset's last batch. One that was refused has no outcomes, and so goes by its source."""
    pairs = [(name, source.id) for source in definitions.sources.values() for name in definitions.written_by(source)]
    datasets, sources = (_each([pair[index] for pair in pairs]) for index in (0, 1))
    feeds = sa.select(datasets.label("dataset"), sources.label("source")).subquery()
    numbers = sa.union_all(
        sa.select(OUTCOMES.c.dataset, BATCHES.c.number).where(BATCHES.c.batch_id == OUTCOMES.c.batch_id),
        sa.select(feeds.c.dataset, BATCHES.c.number).where(BATCHES.c.source == feeds.c.source),
    ).subquery()
    last = _by_dataset(numbers, sa.func.max(numbers.c.number), sa.true())
    return sa.select(last.c.dataset, BATCHES.c.status).where(BATCHES.c.number == last.c.figure).subquery()


def _by_dataset(rows: sa.FromClause, figure: sa.ColumnElement[Any], condition: sa.ColumnElement[bool]) -> sa.Subquery:
    return sa.select(rows.c.dataset, figure.label("figure")).where(condition).group_by(rows.c.dataset).subquery()


def _each(texts: list[str]) -> sa.ColumnElement[str]:
    """A row for each text. Two of these in one query go side by side."""
    return sa.func.unnest(sa.cast(array(texts, type_=sa.Text), sa.ARRAY(sa.Text)), type_=sa.Text)
