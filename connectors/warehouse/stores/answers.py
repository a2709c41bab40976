"""The cache of the AI agents' answers, each under a keyed hash of its question and input.

Links say whom each answer is about, so that an erasure can find it.
"""

from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import ANSWER_SUBJECTS, ANSWERS


def stored(warehouse: Warehouse, inputs: pl.Series) -> pl.DataFrame:
    """The cached answers to these hashed inputs."""
    return warehouse.matching(sa.select(ANSWERS.c.input, ANSWERS.c.answer), ANSWERS.c.input, inputs)


def has_any(warehouse: Warehouse, question: str) -> bool:
    """Whether any answer to this question is cached, for whatever input."""
    return warehouse.value(sa.select(ANSWERS.c.input).where(ANSWERS.c.question == question).limit(1)) is not None


def add(warehouse: Warehouse, answers: pl.DataFrame, agent: str, question: str) -> None:
    with warehouse.transaction():
        rows = answers.select("input", "answer")
        warehouse.append(ANSWERS, rows, agent=agent, question=question, answered_at=datetime.now(UTC))


def link(warehouse: Warehouse, links: pl.DataFrame) -> None:
    """Stores whom the answers are about: a subject's fingerprint, or a row's revision and place."""
    with warehouse.transaction():
        known = warehouse.matching(sa.select(ANSWER_SUBJECTS), ANSWER_SUBJECTS.c.input, links["input"].unique())
        warehouse.append(ANSWER_SUBJECTS, links.unique().join(known, on=known.columns, how="anti", nulls_equal=True))
        for table in (ANSWERS, ANSWER_SUBJECTS):
            warehouse.index(table, [table.c.input])


def forget(warehouse: Warehouse, fingerprints: pl.Series, places: pl.DataFrame) -> int:
    """Deletes the answers about these fingerprints and these pairs of `revision` and `place`, and counts them.

    An answer that others share goes too. Their links stay, as they hold again if it is asked for again.
    """
    subjects = [fingerprints.drop_nulls().to_frame("fingerprint"), places.select("revision", "place")]
    with warehouse.transaction():
        inputs = pl.concat([_inputs_about(warehouse, frame) for frame in subjects]).unique()
        count = stored(warehouse, inputs).height
        warehouse.delete(ANSWERS, inputs.to_frame())
        for frame in subjects:
            warehouse.delete(ANSWER_SUBJECTS, frame)
    return count


def _inputs_about(warehouse: Warehouse, subjects: pl.DataFrame) -> pl.Series:
    first = subjects.columns[0]
    links = warehouse.matching(sa.select(ANSWER_SUBJECTS), ANSWER_SUBJECTS.c[first], subjects[first].unique())
    return links.join(subjects.cast(links.select(subjects.columns).schema), on=subjects.columns, how="semi")["input"]
