"""A run's report in words and tables, for the terminal and for Prefect's artifact alike."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rowcall.contracts.markdown import escaped, table
from rowcall.contracts.outcomes import COUNTS, FAILED, INGEST, OUTCOMES, status_of
from rowcall.contracts.reports import BatchReport, Reason, RunReport

_TOP_REASONS = 5
_MOST_FILES = 20
_BAR_WIDTH = 24
_REPLAY = "rowcall rejects replay"

Row = Sequence[object]


def totals(batches: Sequence[BatchReport]) -> dict[str, Counter[str]]:
    sums: dict[str, Counter[str]] = {}
    for batch in batches:
        for mapping, counts in batch["mappings"].items():
            sums.setdefault(mapping, Counter()).update(counts)
    return sums


def roll_call(batches: Sequence[BatchReport]) -> list[Row]:
    """Rows of file, mapping and `COUNTS`; many files are summed."""
    committed = [batch for batch in batches if batch["is_committed"]]
    groups = (
        [(batch["file"], [batch]) for batch in committed]
        if len(committed) <= _MOST_FILES
        else [(f"{len(committed)} files", committed)]
    )
    return [
        (name, mapping, *(counts[each] for each in COUNTS))
        for name, group in groups
        for mapping, counts in totals(group).items()
    ]


def top_reasons(batches: Sequence[BatchReport]) -> list[Reason]:
    merged: dict[tuple[str, ...], Reason] = {}
    for reason in (reason for batch in batches for reason in batch["rejection_reasons"]):
        key = (reason["mapping"], reason["stage"], reason["code"], reason["message"])
        merged.setdefault(key, {**reason, "count": 0})["count"] += reason["count"]
    return sorted(merged.values(), key=lambda reason: -reason["count"])[:_TOP_REASONS]


def failures(report: RunReport) -> Iterator[str]:
    for batch in report["batches"]:
        for error in batch.get("errors", []):
            yield f"{batch['file']} was refused: {error['message']}"
        for mapping, counts in batch["mappings"].items():
            if batch["status"] == status_of([counts]) == FAILED:
                yield f"{batch['file']}: no row landed through {mapping}."
    yield from (error["message"] for error in report.get("errors", []))


def remarks(batches: Sequence[BatchReport]) -> Iterator[str]:
    skipped: Counter[tuple[str, str]] = Counter()
    entities: Counter[str] = Counter()
    for batch in batches:
        entities.update(batch["entities"])
        skipped.update(
            {
                (mapping, why): count
                for mapping, reasons in batch["filter_reasons"].items()
                for why, count in reasons.items()
            }
        )
    for (mapping, why), count in skipped.most_common(_TOP_REASONS):
        yield f"Filtered by {mapping}: {count:,} {why}"
    for agent in sorted({agent for batch in batches for agent in batch["enrichment"]}):
        usage = sum((Counter(batch["enrichment"].get(agent, {})) for batch in batches), Counter[str]())
        yield f"Agent {agent}: " + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in usage.items())
    if entities.total():
        yield "Entities: " + ", ".join(
            f"{count:,} {name.removeprefix('entities_').replace('_', ' ')}" for name, count in (+entities).items()
        )
    yield from [f"{batch['file']}: {note}" for batch in batches for note in batch["notes"]][:_MOST_FILES]


def warnings(batches: Sequence[BatchReport]) -> list[str]:
    """A line for each warning, or for the first ones and a count of the rest."""
    lines = [f"{batch['file']}: {warning['message']}" for batch in batches for warning in batch["warnings"]]
    if (more := len(lines) - _MOST_FILES) > 0:
        return [*lines[:_MOST_FILES], f"{more:,} more are in the table rowcall.batches."]
    return lines


def deliveries(report: RunReport) -> Iterator[str]:
    for name, counts in report.get("requeued", {}).items():
        yield f"Webhook {name}: {counts['replayed']:,} queued again, {counts['superseded']:,} superseded."
    for name, own in report.get("webhooks", {}).items():
        why = f", since {own['reason']}" if own["reason"] else ""
        when = f" Next attempt from {at[:19].replace('T', ' ')} UTC." if why and (at := own["next_attempt_at"]) else ""
        tally = f"{own['delivered']:,} delivered, {own['rejected']:,} rejected, {own['waiting']:,} waiting"
        yield f"Webhook {name}: {tally}{why}.{when}"


def rejected_changes(report: RunReport) -> int:
    return sum(each["rejected"] for each in report.get("webhooks", {}).values())


def next_steps(report: RunReport, command: str) -> Iterator[tuple[str, str]]:
    """Commands, each with what it is for. `command` is the one that made the report."""
    batches = report["batches"]
    if report.get("dry_run"):
        return
    if any(each["next_attempt_at"] for each in report.get("webhooks", {}).values()):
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
    elif batches and not refused:
        yield 'rowcall sql "show tables"', "to query the output"
    if any(batch["entities"].get("identifiers_shared") or batch["entities"].get("links_refused") for batch in batches):
        yield "rowcall entity conflicts", "to see the identifiers that link nothing"


def headline(report: RunReport) -> str:
    counts = sum(totals(report["batches"]).values(), Counter[str]())
    loaded = sum(batch["is_committed"] for batch in report["batches"])
    outcomes = ", ".join(f"{counts[name]:,} {name}" for name in COUNTS[1:] if counts[name])
    summary = f"{loaded:,} file{'s' * (loaded != 1)}: {outcomes or 'no rows'}." if loaded else "Nothing was loaded."
    if count := sum(len(batch["warnings"]) for batch in report["batches"]):
        summary += f" {count:,} warning{'s' * (count != 1)}."
    return " ".join([summary, *list(failures(report))[:3], *list(deliveries(report))[:3]])


def markdown(report: RunReport, command: str) -> str:
    batches = report["batches"]
    blocks = [f"# Roll call{' (dry run)' * bool(report.get('dry_run'))}", escaped(headline(report))]
    if counts := roll_call(batches):
        # Prefect's page does not scroll sideways, so the columns that hold only zeros are left out.
        columns = [each for each in zip(("file", "mapping", *COUNTS), *counts, strict=True) if any(each[1:])]
        headings, *cells = zip(*columns, strict=True)
        blocks += [
            table(headings, cells),
            "## Where the rows went",
            table(("mapping", "outcome", "rows", "share"), _shares(batches)),
        ]
    if reasons := top_reasons(batches):
        blocks += ["## Top rejection reasons", *map(_reason, reasons)]
    if lines := [*failures(report), *remarks(batches), *deliveries(report)]:
        blocks += ["## Notes", "\n".join(f"- {escaped(line)}" for line in lines)]
    if steps := list(next_steps(report, command)):
        blocks += ["## Next", "\n".join(f"- `{step}` {purpose}" for step, purpose in steps)]
    if lines := warnings(batches):
        blocks += ["## Warnings", "\n".join(f"- {escaped(line)}" for line in lines)]
    return "\n\n".join(blocks)


def _reason(each: Reason) -> str:
    heading = escaped(f"{each['count']:,} by {each['mapping']} at {each['stage']}: {each['code']}")
    detail = escaped(f"{each['message']} First at {each['file']}:{each['line']}.")
    return f"- **{heading}**  \n  {detail}"


def _shares(batches: Sequence[BatchReport]) -> Iterator[Row]:
    for mapping, counts in totals(batches).items():
        stages = sum((Counter(batch["rejected_by_stage"].get(mapping, {})) for batch in batches), Counter[str]())
        parts = {name: counts[name] for name in OUTCOMES if name != "rejected"} | {
            f"rejected at {at}": count for at, count in stages.items()
        }
        for name, count in parts.items():
            if count:
                yield (
                    mapping,
                    name,
                    count,
                    f"{'█' * max(round(_BAR_WIDTH * count / counts['read']), 1)} {count / counts['read']:.1%}",
                )
