"""The agents' answers, each under a keyed hash of its question and input, and whom each was about."""

from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ANSWER_SUBJECTS, ANSWERS


def stored(warehouse: Warehouse, inputs: pl.Series) -> pl.DataFrame:
    return warehouse.matching(sa.select(ANSWERS.c.input, ANSWERS.c.answer), ANSWERS.c.input, inputs)


def has_any(warehouse: Warehouse, question: str) -> bool:
    return warehouse.value(sa.select(ANSWERS.c.input).where(ANSWERS.c.question == question).limit(1)) is not None


def add(warehouse: Warehouse, answers: pl.DataFrame, agent: str, question: str) -> None:
    with warehouse.transaction():
        rows = answers.select("input", "answer")
        warehouse.append(ANSWERS, rows, agent=agent, question=question, answered_at=datetime.now(UTC))


def link(warehouse: Warehouse, links: pl.DataFrame) -> None:
    with warehouse.transaction():
        known = warehouse.matching(sa.select(ANSWER_SUBJECTS), ANSWER_SUBJECTS.c.input, links["input"].unique())
        warehouse.append(ANSWER_SUBJECTS, links.unique().join(known, on=known.columns, how="anti", nulls_equal=True))
        for table in (ANSWERS, ANSWER_SUBJECTS):
            warehouse.index(table, [table.c.input])


def forget(warehouse: Warehouse, fingerprints: pl.Series, places: pl.DataFrame) -> int:
    """Delete the answers about these fingerprints and these pairs of `revision` and `place`, and say how many.

    An answer that others share goes too. Their links stay, as they hold again if it is asked for again.
    """
    subjects = [fingerprints.drop_nulls().to_frame("fingerprint"), places.select("revision", "place")]
    with warehouse.transaction():
        inputs = pl.concat([_linked(warehouse, each) for each in subjects]).unique()
        count = stored(warehouse, inputs).height
        warehouse.delete(ANSWERS, inputs.to_frame())
        for each in subjects:
            warehouse.delete(ANSWER_SUBJECTS, each)
    return count


def _linked(warehouse: Warehouse, subjects: pl.DataFrame) -> pl.Series:
    first = subjects.columns[0]
    links = warehouse.matching(sa.select(ANSWER_SUBJECTS), ANSWER_SUBJECTS.c[first], subjects[first].unique())
    return links.join(subjects.cast(links.select(subjects.columns).schema), on=subjects.columns, how="semi")["input"]
