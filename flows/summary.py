"""A run's report in words and tables, for the terminal and for Prefect's artifact alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rowcall.contracts.errors import Problem
from rowcall.contracts.outcomes import (
    CHANGE_COUNTS,
    COUNTS,
    FAILED,
    INGEST,
    PASSED,
    RELOAD,
    RESTORE,
    REVERT,
    SKIPPED,
    WITHOUT_ENTITY,
    status_of,
)
from rowcall.contracts.reports import BatchReport, Reason, RunReport
from rowcall.flows.options import DeliverOptions, Options

_TOP_REASONS = 5
_MOST_FILES = 20
_MOST_IN_HEADLINE = 3
_REPLAY = "rowcall rejects replay"
_NOTHING = "Nothing was loaded."
DRY_RUN = "Dry run, so nothing was written."
OUTPUTS_BEHIND = "outputs_behind"
"""The code of the error that a run adds when it ends between a commit and its outputs."""

Row = Sequence[object]


class Step(NamedTuple):
    """Something to do after a run."""

    command: str
    purpose: str
    flow: str | None = None
    """The flow that does the same from Prefect's UI."""


def totals(batches: Sequence[BatchReport]) -> dict[str, Counter[str]]:
    """Each mapping's counts, summed over the batches."""
    sums: dict[str, Counter[str]] = {}
    for batch in batches:
        for mapping, counts in batch["mappings"].items():
            sums.setdefault(mapping, Counter()).update(counts)
    return sums


def outcome_rows(batches: Sequence[BatchReport]) -> list[Row]:
    """A table row for each file and mapping, with its `COUNTS`. Many files are summed into one row a mapping."""
    committed = [batch for batch in batches if batch["is_committed"]]
    groups = [(batch["file"], [batch]) for batch in committed]
    if len(committed) > _MOST_FILES:
        groups = [(f"{len(committed)} files", committed)]
    return [
        (name, mapping, *(counts[outcome] for outcome in COUNTS))
        for name, group in groups
        for mapping, counts in totals(group).items()
    ]


def change_rows(batches: Sequence[BatchReport]) -> list[Row]:
    """A table row for each dataset of a batch that took something back, with its `CHANGE_COUNTS`."""
    return [
        (batch["kind"], batch["file"], dataset, *(counts[name] for name in CHANGE_COUNTS))
        for batch in batches
        for dataset, counts in batch["changes"].items()
    ]


def top_reasons(batches: Sequence[BatchReport]) -> list[Reason]:
    """The commonest reasons for rejection over all the batches."""
    merged: dict[tuple[str, ...], Reason] = {}
    for reason in (reason for batch in batches for reason in batch["rejection_reasons"]):
        key = (reason["mapping"], reason["stage"], reason["code"], reason["message"])
        merged.setdefault(key, {**reason, "count": 0})["count"] += reason["count"]
    return sorted(merged.values(), key=lambda reason: -reason["count"])[:_TOP_REASONS]


def other_reasons(batches: Sequence[BatchReport]) -> str | None:
    """A sentence on the rejected rows that `top_reasons` leaves out."""
    reasons = top_reasons(batches)
    more = _rejected(batches) - sum(reason["count"] for reason in reasons)
    return f"{counted(more, 'more row')} with other reasons." if more > 0 and len(reasons) == _TOP_REASONS else None


def reason_lines(batches: Sequence[BatchReport]) -> list[str]:
    """The commonest reasons as lines of an alert."""
    lines = [f"{top['count']:,} rejected by {top['mapping']}: {top['message']}" for top in top_reasons(batches)]
    return [*lines, more] if (more := other_reasons(batches)) else lines


def _rejected(batches: Sequence[BatchReport]) -> int:
    return sum(counts["rejected"] for counts in totals(batches).values())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def failures(report: RunReport) -> Iterator[str]:
    """A line for each refused file, each mapping that landed no row, and each error of the run as a whole."""
    for batch in report["batches"]:
        for error in batch.get("errors", []):
            yield f"{batch['file']} was refused: {error['message']}"
        for mapping, counts in batch["mappings"].items():
            if batch["status"] == status_of([counts]) == FAILED:
                yield f"{batch['file']}: no row landed through {mapping}."
    yield from (str(Problem(**error)) for error in report.get("errors", []))


def waiting_files(report: RunReport) -> list[str]:
    """A line for each file that is left for the next run, or for the first ones and a count of the rest."""
    return _first([file["message"] for file in report.get("waiting", [])], "waiting file", _MOST_FILES)


def remarks(batches: Sequence[BatchReport]) -> Iterator[str]:
    """Lines on the rows filtered, the agents called, the entities changed and the checks, and then the notes."""
    filtered: Counter[tuple[str, str]] = Counter()
    entities: Counter[str] = Counter()
    for batch in batches:
        entities.update(batch["entities"])
        for mapping, reasons in batch["filter_reasons"].items():
            filtered.update({(mapping, why): count for why, count in reasons.items()})
    for (mapping, why), count in filtered.most_common(_TOP_REASONS):
        yield f"Filtered by {mapping}: {count:,} {why}"
    for agent in sorted({agent for batch in batches for agent in batch["enrichment"]}):
        usage = sum((Counter(batch["enrichment"].get(agent, {})) for batch in batches), Counter[str]())
        yield f"Agent {agent}: " + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in usage.items())
    if entities.total():
        yield "Entities: " + ", ".join(_entity_count(name, count) for name, count in (+entities).items())
    yield from _checks(batches)
    notes = [f"{batch['file'] or batch['kind']}: {note}" for batch in batches for note in batch["notes"]]
    yield from notes[:_MOST_FILES]


def _entity_count(name: str, count: int) -> str:
    if name == WITHOUT_ENTITY:
        return f"{count:,} record{'s' * (count != 1)} with no entity"
    return f"{count:,} {name.removeprefix('entities_').replace('_', ' ')}"


def _checks(batches: Sequence[BatchReport]) -> Iterator[str]:
    """The count of each result, and why any check was skipped. Failures are among the refusals and the warnings."""
    results = [(batch["file"], result) for batch in batches for result in batch.get("checks", [])]
    counts = Counter(result["result"] for _, result in results)
    if counts[PASSED] or counts[SKIPPED]:
        yield "Checks: " + ", ".join(f"{count:,} {name}" for name, count in counts.items())
    yield from [f"{file}: {result['message']}" for file, result in results if result["result"] == SKIPPED][:_MOST_FILES]


def warnings(batches: Sequence[BatchReport]) -> list[str]:
    """A line for each warning, or for the first ones and a count of the rest."""
    lines = [f"{batch['file']}: {warning['message']}" for batch in batches for warning in batch["warnings"]]
    if (more := len(lines) - _MOST_FILES) > 0:
        return [*lines[:_MOST_FILES], f"{more:,} more are in the table rowcall.batches."]
    return lines


def deliveries(report: RunReport) -> Iterator[str]:
    """A line for each webhook, on what was queued again, delivered, rejected or left waiting."""
    for name, counts in report.get("requeued", {}).items():
        yield f"Webhook {name}: {counts['replayed']:,} queued again, {counts['superseded']:,} superseded."
    for name, webhook in report.get("webhooks", {}).items():
        why = f", since {webhook['reason']}" if webhook["reason"] else ""
        due_at = webhook["next_attempt_at"]
        when = f" Next attempt from {due_at[:19].replace('T', ' ')} UTC." if why and due_at else ""
        tally = f"{webhook['delivered']:,} delivered, {webhook['rejected']:,} rejected, {webhook['waiting']:,} waiting"
        yield f"Webhook {name}: {tally}{why}.{when}"


def rejected_changes(report: RunReport) -> int:
    return sum(webhook["rejected"] for webhook in report.get("webhooks", {}).values())


def next_steps(report: RunReport, command: str) -> Iterator[Step]:
    """What to suggest after a run. `command` is the one that made the report."""
    batches = report["batches"]
    if report.get("dry_run"):
        return
    if any(webhook["next_attempt_at"] for webhook in report.get("webhooks", {}).values()):
        yield Step("rowcall deliver --now", "to send what is waiting", "deliver")
    if rejected_changes(report):
        yield Step("rowcall rejects list --stage deliver", "to see the changes that were not delivered")
    if refused := [batch for batch in batches if not batch["is_committed"]]:
        yield Step(command, "after fixing the file or its source")
        if refused[0]["kind"] == INGEST:
            yield Step(f"rowcall batches dismiss {refused[0]['batch_id'][:8]}", "to stop trying that file")
    elif report.get("waiting"):
        yield Step(command, "to load the files that wait, once they are whole")
    is_behind = any(error["code"] == OUTPUTS_BEHIND for error in report.get("errors", []))
    if is_behind:
        yield Step(command, "to finish the run")
        yield Step("rowcall rebuild", "to write only the outputs", "rebuild")
    if _rejected(batches) or top_reasons(report.get("earlier", [])):
        yield Step("rowcall rejects list", "to see the rejected rows")
        if not (refused and command == _REPLAY):
            yield Step(_REPLAY, "after fixing a definition", "replay")
    elif batches and not (refused or is_behind) and batches[-1]["kind"] != REVERT:
        yield Step('rowcall sql "show tables"', "to query the output")
    if reverted := [batch["batch_id"][:8] for batch in batches if batch["kind"] == REVERT]:
        yield Step(f"rowcall batches restore {' '.join(reverted)}", "to undo this", "revert")
    if any(batch["entities"].get("identifiers_shared") or batch["entities"].get("links_refused") for batch in batches):
        yield Step("rowcall entity conflicts", "to see the identifiers that link nothing")


def message(report: Any, options: Options) -> str:
    """The headline of any kind of run. A rebuild's report has `outputs`, and no `batches`."""
    if "outputs" not in report:
        return headline(report, "Nothing is waiting." if isinstance(options, DeliverOptions) else _NOTHING)
    names = report["outputs"]
    more = f" and {len(names) - _MOST_FILES:,} more" if len(names) > _MOST_FILES else ""
    return " ".join([f"Wrote {', '.join(names[:_MOST_FILES])}{more}.", *earlier_lines(report.get("earlier", []))[:1]])


def headline(report: RunReport, when_idle: str = _NOTHING) -> str:
    """The run in a sentence or few, for an alert or a Prefect state."""
    batches, earlier = report["batches"], report.get("earlier", [])
    sentences = [loaded(batches)] if batches else []
    if count := sum(len(batch["warnings"]) for batch in batches):
        sentences.append(f"{counted(count, 'warning')}.")
    sentences += _first(list(failures(report)), "failure")
    sentences += _first([file["message"] for file in report.get("waiting", [])], "waiting file")
    sentences += _first(list(deliveries(report)), "webhook")
    sentences += earlier_lines(earlier)[:1]
    return " ".join([*[DRY_RUN] * bool(report.get("dry_run")), *(sentences or [when_idle])])


def _first(sentences: list[str], noun: str, most: int = _MOST_IN_HEADLINE) -> list[str]:
    more = len(sentences) - most
    return [*sentences[:most], f"And {counted(more, f'more {noun}')}."] if more > 0 else sentences


def earlier_lines(batches: Sequence[BatchReport]) -> list[str]:
    """What runs that died had committed, and then its reasons for rejection and its warnings."""
    if not batches:
        return []
    lead = f"An earlier run was cut short before it could report this. {loaded(batches)}"
    return [lead, *reason_lines(batches), *warnings(batches)]


def loaded(batches: Sequence[BatchReport]) -> str:
    """What the committed batches did: their files, the rows read, and each mapping's outcomes."""
    committed = [batch for batch in batches if batch["is_committed"]]
    turned = {
        verb: [batch for batch in committed if batch["kind"] == kind]
        for kind, verb in ((REVERT, "Reverted"), (RESTORE, "Restored"))
    }
    sentences = []
    if files := [batch for batch in committed if batch["kind"] not in (RELOAD, REVERT, RESTORE)]:
        sentences.append(_outcomes(counted(len(files), "file"), files))
    if reloads := [batch for batch in committed if batch["kind"] == RELOAD]:
        sentences.append(_outcomes("Reloaded", reloads) + "".join(_changes(reloads)))
    for verb, turns in turned.items():
        if turns:
            sentences.append(f"{verb} {counted(len(turns), 'file')}." + "".join(_changes(turns)))
    return " ".join(sentences) or _NOTHING


def _outcomes(subject: str, batches: Sequence[BatchReport]) -> str:
    """Each mapping has its own counts, since all of them read the same rows."""
    reads = [{counts["read"] for counts in batch["mappings"].values()} for batch in batches]
    # They differ where a mapping has `for_each`, or a replay has rows for only some.
    is_shared = all(len(read) <= 1 for read in reads)
    names = COUNTS[1:] if is_shared else COUNTS
    tallies = {
        mapping: ", ".join(f"{counts[name]:,} {name}" for name in names if counts[name])
        for mapping, counts in totals(batches).items()
        if counts.total()
    }
    lead = f"{subject}, {counted(sum(map(sum, reads)), 'row')} read" if is_shared else subject
    if len(tallies) == 1:
        return f"{lead}: {''.join(tallies.values())}."
    return " ".join([f"{lead}.", *_first([f"{mapping}: {tally}." for mapping, tally in tallies.items()], "mapping")])


def _changes(batches: Sequence[BatchReport]) -> Iterator[str]:
    for dataset in dict.fromkeys(dataset for batch in batches for dataset in batch["changes"]):
        counts = sum((Counter(batch["changes"].get(dataset, {})) for batch in batches), Counter[str]())
        yield f" {dataset}: {', '.join(f'{count:,} {name}' for name, count in counts.items()) or 'no change'}."
