"""Enrich: adds the agents' known answers to each row, and lists the agent inputs that still have no answer.

No call is made here, so it can run on any worker and any number of times. `tasks/ask.py` gets the answers.
"""

from dataclasses import dataclass, field, replace

import polars as pl

from rowcall.connectors.http.completions import INVALID_ANSWER
from rowcall.connectors.readers.block import PLACE
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import repeat, where
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.message import ENRICHMENT, MESSAGE, Message
from rowcall.contracts.mappings.mapping import Enricher
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.trimming import broken_rules, trimmed_to_schema
from rowcall.tasks.batch import Batch
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage
from rowcall.tasks.transform import only_record_types, rendered_object


@dataclass
class Enriched:
    rows: Rows
    is_waiting: pl.Series
    """The rows that lack an answer, and were not rejected for it."""
    inputs: list[pl.DataFrame] = field(default_factory=list)
    """One frame for each agent: the index (`row`) of each row that reached it, and the hash of that row's `input`."""
    questions: list[pl.DataFrame] = field(default_factory=list)
    """The inputs with no known answer or error: their `row`, `input` hash, `question` and the `document` to send."""

    def without(self, mask: pl.Series) -> "Enriched":
        inputs, questions = (
            [frame.filter(~mask.gather(frame["row"])) for frame in frames] for frames in (self.inputs, self.questions)
        )
        return Enriched(self.rows, self.is_waiting & ~mask, inputs, questions)


@stage("enrich")
def enrich(batch: Batch, rows: Rows, problems: Problems) -> Enriched:
    enriched = Enriched(rows, repeat(False, rows.height, pl.Boolean))
    if batch.answers is None:
        _check_supplied(rows, problems)
        return enriched
    answers: dict[str, Column] = {}
    enriched.rows, is_due = _with_answers(rows, answers), _is_due(rows)
    for enricher in rows.mapping.agents:
        is_due &= ~problems.mask() & ~enriched.is_waiting
        if not is_due.any():
            break
        inputs = _inputs(batch, enricher, enriched.rows, is_due, problems)
        answered = inputs.join(batch.answers.with_columns(is_known=True), on="input", how="left", maintain_order="left")
        enriched.inputs.append(answered.select("row", "input").drop_nulls())
        unknown = answered.filter(pl.col("input").is_not_null() & pl.col("is_known").is_null())
        question = pl.lit(enricher.agent.question_digest)
        enriched.questions.append(unknown.select("row", "input", "document", question=question))
        is_failed = answered["code"].is_not_null()
        problems.add("enrich", answered["code"], answered["message"], is_failed)
        enriched.is_waiting |= answered["input"].is_not_null() & answered["answer"].is_null() & ~is_failed
        answers[enricher.agent.id] = Cells.from_json(answered["answer"])
        enriched.rows = _with_answers(rows, answers)
    return enriched


def _is_due(rows: Rows) -> pl.Series:
    """Which rows need an answer. A tombstone does not, nor does a row with a bad record type."""
    if rows.mapping.record_type is None:
        return repeat(True, rows.height, pl.Boolean)
    typed = only_record_types(rows, problems := Problems(rows.height))
    return ~typed.is_tombstone & ~problems.mask()


def _with_answers(rows: Rows, answers: dict[str, Column]) -> Rows:
    message = rows.variables[MESSAGE]
    assert isinstance(message, Message)
    enriched = Message(message.row, message.naming, message.injected, Objects.of(rows.height, answers))
    return replace(rows, variables=rows.variables | {MESSAGE: enriched})


def _inputs(batch: Batch, enricher: Enricher, rows: Rows, is_due: pl.Series, problems: Problems) -> pl.DataFrame:
    """Renders the `document` to send the agent for each row, and its hash, `input`. Null if there is nothing to ask."""
    agent = enricher.agent
    context, failures = rendered_object(enricher.context, rows)
    problems.add_failures("enrich", "context_failed", where(is_due, f"The input of `{agent.id}`: " + failures + "."))
    documents = where(is_due & failures.is_null(), trimmed_to_schema(context, SchemaInfo.of(agent.input_schema)).json())
    broken = broken_rules(agent.input_schema, documents)
    message = f"The input of `{agent.id}` does not meet its `input_schema`: " + broken
    problems.add_failures("enrich", "invalid_agent_input", message + ". Correct it, or filter the row.")
    hashed = fingerprints.fingerprint(batch.salt, pl.lit(agent.question_digest), "document")
    return where(broken.is_null(), documents).to_frame("document").with_row_index("row").with_columns(input=hashed)


def _check_supplied(rows: Rows, problems: Problems) -> None:
    """In a trial, which calls no agent, rejects a row whose supplied answer breaks the agent's `output_schema`."""
    for agent in (enricher.agent for enricher in rows.mapping.agents):
        answers = rows.variables[MESSAGE].member(ENRICHMENT).member(agent.id)
        broken = broken_rules(agent.output_schema, where(~answers.is_kind(Kind.NIL), answers.json()))
        message = f"The row's answer for `{agent.id}` does not meet its `output_schema`: " + broken + "."
        problems.add_failures("enrich", INVALID_ANSWER, message)


def subject_links(
    batch: Batch, enriched: Enriched, keys: pl.Series, subjects: Subjects | None, is_rejected: pl.Series
) -> pl.DataFrame | None:
    """Links each agent input to its row's fingerprints or place, so erasure can find the answer. None if no inputs."""
    if not enriched.inputs:
        return None
    rows = enriched.rows.origin.select(PLACE).with_columns(key=keys).with_row_index("row")
    of_key = fingerprints.of_key(batch.salt, enriched.rows.mapping.dataset.id, pl.col("key"))
    about = [rows.select("row", fingerprint=of_key)]
    if subjects:
        about.append(subjects.identifiers.select("row", fingerprint=fingerprints.of_identifier(batch.salt)))
    named_rows = pl.concat(about).drop_nulls()
    others = rows.filter(is_rejected | ~rows["row"].is_in(named_rows["row"].implode()))
    places = others.select("row", PLACE, revision=pl.lit(batch.revision.revision, pl.Int32))
    links = pl.concat(enriched.inputs).join(pl.concat([named_rows, places], how="diagonal"), on="row")
    return links.select("input", "fingerprint", "revision", PLACE).unique()
