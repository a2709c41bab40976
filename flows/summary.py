"""A run's report in words and tables, for the terminal and for Prefect's artifact alike."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rowcall.contracts.markdown import escaped, table
from rowcall.contracts.outcomes import (
    CHANGE_COUNTS,
    COUNTS,
    FAILED,
    INGEST,
    OUTCOMES,
    PASSED,
    RELOAD,
    RESTORE,
    REVERT,
    SKIPPED,
    WITHOUT_ENTITY,
    status_of,
)
from rowcall.contracts.reports import BatchReport, Reason, RunReport

_TOP_REASONS = 5
_MOST_FILES = 20
_BAR_WIDTH = 24
_REPLAY = "rowcall rejects replay"

Row = Sequence[object]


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


def failures(report: RunReport) -> Iterator[str]:
    """A line for each refused file, each mapping that landed no row, and each error of the run as a whole."""
    for batch in report["batches"]:
        for error in batch.get("errors", []):
            yield f"{batch['file']} was refused: {error['message']}"
        for mapping, counts in batch["mappings"].items():
            if batch["status"] == status_of([counts]) == FAILED:
                yield f"{batch['file']}: no row landed through {mapping}."
    yield from (error["message"] for error in report.get("errors", []))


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


def next_steps(report: RunReport, command: str) -> Iterator[tuple[str, str]]:
    """The commands to suggest after a run, each with its purpose. `command` is the one that made the report."""
    batches = report["batches"]
    if report.get("dry_run"):
        return
    if any(webhook["next_attempt_at"] for webhook in report.get("webhooks", {}).values()):
        yield "rowcall deliver --now", "to send what is waiting"
    if rejected_changes(report):
        yield "rowcall rejects list --stage deliver", "to see the changes that were not delivered"
    if refused := [batch for batch in batches if not batch["is_committed"]]:
        yield command, "after fixing the file or its source"
        if refused[0]["kind"] == INGEST:
            yield f"rowcall batches dismiss {refused[0]['batch_id'][:8]}", "to stop trying that file"
    if any(counts["rejected"] for counts in totals(batches).values()):
        yield "rowcall rejects list", "to see the rejected rows"
        if not (refused and command == _REPLAY):
            yield _REPLAY, "after fixing a definition"
    elif batches and not refused and batches[-1]["kind"] != REVERT:
        yield 'rowcall sql "show tables"', "to query the output"
    if reverted := [batch["batch_id"][:8] for batch in batches if batch["kind"] == REVERT]:
        yield f"rowcall batches restore {' '.join(reverted)}", "to undo this"
    if any(batch["entities"].get("identifiers_shared") or batch["entities"].get("links_refused") for batch in batches):
        yield "rowcall entity conflicts", "to see the identifiers that link nothing"


def headline(report: RunReport) -> str:
    """The run in a sentence or few, for an alert or a Prefect state."""
    counts = sum(totals(report["batches"]).values(), Counter[str]())
    loaded = sum(batch["is_committed"] for batch in report["batches"])
    outcomes = ", ".join(f"{counts[name]:,} {name}" for name in COUNTS[1:] if counts[name])
    files = "1 file" if loaded == 1 else f"{loaded:,} files"
    summary = f"{files}: {outcomes or 'no rows'}." if loaded else "Nothing was loaded."
    if loaded and report["batches"][-1]["kind"] == RELOAD:
        summary = f"Reloaded: {outcomes or 'no rows'}." + "".join(_changes(report["batches"]))
    if loaded and (verb := {REVERT: "Reverted", RESTORE: "Restored"}.get(report["batches"][-1]["kind"])):
        summary = f"{verb} {files}." + "".join(_changes(report["batches"]))
    if count := sum(len(batch["warnings"]) for batch in report["batches"]):
        summary += f" {count:,} warning{'' if count == 1 else 's'}."
    return " ".join([summary, *list(failures(report))[:3], *list(deliveries(report))[:3]])


def _changes(batches: Sequence[BatchReport]) -> Iterator[str]:
    for dataset in dict.fromkeys(dataset for batch in batches for dataset in batch["changes"]):
        counts = sum((Counter(batch["changes"].get(dataset, {})) for batch in batches), Counter[str]())
        yield f" {dataset}: {', '.join(f'{count:,} {name}' for name, count in counts.items()) or 'no change'}."


def markdown(report: RunReport, command: str) -> str:
    """The whole report, for Prefect's artifact."""
    batches = report["batches"]
    blocks = ["# Roll call (dry run)" if report.get("dry_run") else "# Roll call", escaped(headline(report))]
    if counts := outcome_rows(batches):
        # Prefect's page does not scroll sideways, so the columns that hold only zeros are left out.
        columns = [column for column in zip(("file", "mapping", *COUNTS), *counts, strict=True) if any(column[1:])]
        headings, *cells = zip(*columns, strict=True)
        shares = table(("mapping", "outcome", "rows", "share"), _shares(batches))
        blocks += [table(headings, cells), "## Where the rows went", shares]
    if changes := change_rows(batches):
        blocks += [table(("batch", "file", "live records of", *CHANGE_COUNTS), changes)]
    if reasons := top_reasons(batches):
        blocks += ["## Top rejection reasons", *map(_reason, reasons)]
    if lines := [*failures(report), *remarks(batches), *deliveries(report)]:
        blocks += ["## Notes", "\n".join(f"- {escaped(line)}" for line in lines)]
    if steps := list(next_steps(report, command)):
        blocks += ["## Next", "\n".join(f"- `{step}` {purpose}" for step, purpose in steps)]
    if lines := warnings(batches):
        blocks += ["## Warnings", "\n".join(f"- {escaped(line)}" for line in lines)]
    return "\n\n".join(blocks)


def _reason(reason: Reason) -> str:
    heading = escaped(f"{reason['count']:,} by {reason['mapping']} at {reason['stage']}: {reason['code']}")
    detail = escaped(f"{reason['message']} First at {reason['file']}:{reason['line']}.")
    return f"- **{heading}**  \n  {detail}"


def _shares(batches: Sequence[BatchReport]) -> Iterator[Row]:
    """A table row for each mapping and outcome, with a bar for its share of the rows read."""
    for mapping, counts in totals(batches).items():
        stages = sum((Counter(batch["rejected_by_stage"].get(mapping, {})) for batch in batches), Counter[str]())
        parts = {name: counts[name] for name in OUTCOMES if name != "rejected"}
        parts |= {f"rejected at {stage}": count for stage, count in stages.items()}
        for name, count in parts.items():
            if count:
                bar = "█" * max(round(_BAR_WIDTH * count / counts["read"]), 1)
                yield mapping, name, count, f"{bar} {count / counts['read']:.1%}"
