"""Ask: gets the answers that a mapped file lacks, from the warehouse or else from the agents."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.http.agents import Endpoint
from rowcall.connectors.http.completions import INVALID_ANSWER, Reply
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import answers
from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.series import where
from rowcall.contracts.columns.structures import parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.agent import Agent
from rowcall.contracts.errors import FileRefusedError, Problem
from rowcall.contracts.reports import BatchReport
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.trimming import broken_rules, trimmed_to_schema
from rowcall.tasks.batch import ANSWER, Batch
from rowcall.tasks.mapped.file import AgentInputs
from rowcall.tasks.stage import stage

log = logging.getLogger("rowcall")

UNAVAILABLE = "agent_unavailable"
_CALLS_PER_LINE = 20


@dataclass(frozen=True)
class Spending:
    """The run's count of calls to each agent so far, and its batch reports, whose errors show if an agent is down."""

    calls: Counter[str]
    batches: Sequence[BatchReport]
    is_dry: bool


@stage("ask")
def ask(batch: Batch, warehouse: Warehouse, inputs: AgentInputs, spending: Spending) -> pl.DataFrame:
    """Gets an answer or an error for each unanswered input, from the warehouse or the agent. Stores answers at once."""
    agents = {use.agent.question_digest: use.agent for mapping in batch.mappings for use in mapping.agents}
    questions = pl.concat(inputs.questions).unique("input", maintain_order=True)
    cached = answers.stored(warehouse, questions["input"])
    new = questions.join(cached, on="input", how="anti", maintain_order="left")
    for (question,), hits in questions.join(cached.drop_nulls(), on="input").group_by("question"):
        batch.usage.setdefault(agents[question].id, Counter())["cached"] += hits.height
    work = [(agents[question], part) for (question,), part in new.group_by("question", maintain_order=True)]
    for agent, _ in work:
        _check_may_ask(agent, sum(part.height for other, part in work if other.id == agent.id), spending)
    # Links go first, so that no answer is ever stored that an erasure could not find.
    for links in inputs.links.parts() if work else ():
        answers.link(warehouse, links.join(new, on="input", how="semi"))
    get = _pretend if spending.is_dry else _call
    frames = [frame for agent, part in work for frame in get(batch, warehouse, agent, part, spending)]
    return pl.concat([pl.DataFrame(schema=ANSWER), cached, *frames], how="diagonal", rechunk=True)


def _refusal(code: str, agent: Agent, message: str) -> FileRefusedError:
    return FileRefusedError(Problem(code, message, details={"agent": agent.id}))


def _check_may_ask(agent: Agent, wanted: int, spending: Spending) -> None:
    for error in (error for batch in spending.batches for error in batch.get("errors", [])):
        if error["code"] == UNAVAILABLE and error["details"]["agent"] == agent.id:
            raise _refusal(UNAVAILABLE, agent, error["message"])
    made = spending.calls[agent.id]
    if made + wanted > agent.max_calls:
        earlier = f", on top of {made:,} in this run" if made else ""
        message = (
            f"The file needs {wanted:,} call{'s' * (wanted != 1)} to `{agent.id}`{earlier}, and `max_calls` is"
            f" {agent.max_calls:,}. None of them was made. Raise it in agents/{agent.id}.yaml, or filter more rows."
        )
        raise _refusal("max_calls", agent, message)


def _pretend(
    batch: Batch, warehouse: Warehouse, agent: Agent, questions: pl.DataFrame, spending: Spending
) -> list[pl.DataFrame]:
    """In a dry run, counts the calls and stores null answers (rolled back), so later files do not count them again."""
    blanks = questions.select("input", answer=pl.lit(None, pl.String))
    answers.add(warehouse, blanks, agent.id, agent.question_digest)
    batch.usage.setdefault(agent.id, Counter())["calls_needed"] += blanks.height
    spending.calls[agent.id] += blanks.height
    return [blanks]


def _call(
    batch: Batch, warehouse: Warehouse, agent: Agent, questions: pl.DataFrame, spending: Spending
) -> list[pl.DataFrame]:
    endpoint, usage, question = Endpoint(agent), batch.usage.setdefault(agent.id, Counter()), agent.question_digest
    has_worked, frames, count = answers.has_any(warehouse, question), [], 0
    asked = filter(None, endpoint.replies(questions.select("input", "document").iter_rows()))
    for replies in _awaited_unlocked(warehouse, asked):
        judged = _judged(agent, replies)
        good = judged.drop_nulls("answer")
        # Another source's load may have asked the same meanwhile. Its answer stands, as it would from the cache.
        theirs = answers.stored(warehouse, judged["input"])
        frames += [theirs, judged.join(theirs, on="input", how="anti")]
        answers.add(warehouse, good.join(theirs, on="input", how="anti"), agent.id, question)
        count, has_worked = count + judged.height, has_worked or not good.is_empty()
        spending.calls[agent.id] += judged.height
        usage.update(calls=judged.height, failed=judged.height - good.height)
        for reply in replies.values():
            usage.update(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        if not has_worked and count >= limits.FAILED_CALLS:
            endpoint.give_up(f"None of its first {count} calls gave an answer. {judged.item(0, 'message')}")
        if count % _CALLS_PER_LINE < judged.height:
            log.debug("%s: %s of %s calls to %s", batch.revision.file, f"{count:,}", f"{questions.height:,}", agent.id)
    usage["retries"] += len(endpoint.retried)
    if endpoint.outage:
        message = f"The agent `{agent.id}` cannot be used. {endpoint.outage}"
        raise _refusal(UNAVAILABLE, agent, f"{message} The answers so far are kept for the next run.")
    return frames


def _awaited_unlocked(warehouse: Warehouse, asked: Iterator[dict[str, Reply]]) -> Iterator[dict[str, Reply]]:
    """Gives the replies as they come, and lets other loads write while it waits for them."""
    while True:
        with warehouse.unlocked():
            replies = next(asked, None)
        if replies is None:
            return
        yield replies


def _judged(agent: Agent, replies: dict[str, Reply]) -> pl.DataFrame:
    """Turns each reply into an answer trimmed to the `output_schema`, or into an error that rejects its rows."""
    contents, codes, reasons = (
        pl.Series([getattr(reply, name) for reply in replies.values()], dtype=pl.String)
        for name in ("content", "code", "reason")
    )
    values, _ = parsed(Cells(contents))
    is_object = values.is_kind(Kind.OBJECT)
    broken = broken_rules(agent.output_schema, where(is_object, values.json()))
    unfit = "its answer does not meet its `output_schema`: " + broken
    reasons = reasons.fill_null(where(is_object, unfit, "its answer is not a JSON object"))
    return pl.DataFrame(
        {
            "input": list(replies),
            "answer": where(reasons.is_null(), trimmed_to_schema(values, SchemaInfo.of(agent.output_schema)).json()),
            "code": where(reasons.is_not_null(), codes.fill_null(INVALID_ANSWER)),
            "message": f"`{agent.id}` failed: " + reasons + ". A replay asks again.",
        }
    )
