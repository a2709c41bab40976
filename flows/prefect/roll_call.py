"""A run's report as Markdown, for Prefect's artifact."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rowcall.contracts.markdown import escaped, table
from rowcall.contracts.messages import as_markdown, as_plain
from rowcall.contracts.outcomes import CHANGE_COUNTS, COUNTS, OUTCOMES
from rowcall.contracts.reports import BatchReport, Reason, RejectionSample, RunReport
from rowcall.flows import summary

_BAR_WIDTH = 16


def markdown(
    report: RunReport,
    headline: str,
    rejections: RejectionSample | None,
    steps: Sequence[tuple[summary.Step, str | None]],
) -> str:
    """The whole report. Each step comes with the way to take it in Prefect's UI, if there is one."""
    batches, earlier, is_dry = report["batches"], report.get("earlier", []), report.get("dry_run", False)
    everything = [*earlier, *batches]
    blocks = ["# Roll call (dry run)" if is_dry else "# Roll call", as_markdown(headline), *_counts(batches)]
    if earlier:
        blocks += ["## Committed by an earlier run", "It was cut short before it could report this.", *_counts(earlier)]
    if reasons := summary.top_reasons(everything):
        blocks += [
            "## Top rejection reasons",
            *map(_reason, reasons),
            *filter(None, [summary.other_reasons(everything)]),
        ]
    notes = [*summary.failures(report), *summary.waiting_files(report)]
    notes += [*summary.remarks(everything), *summary.deliveries(report)]
    blocks += _section("Notes", (as_markdown(note) for note in notes if note not in headline))
    blocks += _section("Next", (_step(*step) for step in steps))
    blocks += _section("Warnings", map(as_markdown, summary.warnings(everything)))
    if rejections and rejections["rows"]:
        blocks += ["## Rejections", *_rejections(rejections, is_dry)]
    return "\n\n".join(blocks)


def _section(heading: str, items: Iterable[str]) -> list[str]:
    listed = "\n".join(f"- {item}" for item in items)
    return [f"## {heading}", listed] if listed else []


def _counts(batches: Sequence[BatchReport]) -> Iterator[str]:
    if counts := summary.outcome_rows(batches):
        # Prefect's page does not scroll sideways, so the columns that hold only zeros are left out.
        columns = [column for column in zip(("file", "mapping", *COUNTS), *counts, strict=True) if any(column[1:])]
        headings, *cells = zip(*columns, strict=True)
        yield table(headings, cells)
        yield "### Where the rows went"
        yield table(("mapping", "outcome", "rows", "share"), _shares(batches))
    if changes := summary.change_rows(batches):
        yield table(("batch", "file", "live records of", *CHANGE_COUNTS), changes)


def _reason(reason: Reason) -> str:
    heading = escaped(f"{reason['count']:,} by {reason['mapping']} at {reason['stage']}: {reason['code']}")
    place = escaped(f"First at {reason['file']}:{reason['line']}.")
    return f"- **{heading}**  \n  {as_markdown(reason['message'])} {place}"


def _rejections(sample: RejectionSample, is_dry: bool) -> Iterator[str]:
    """A sentence on what the table leaves out, and the table."""
    rows, total = sample["rows"], sample["total"]
    if total > len(rows):
        rest = "" if is_dry else " `rowcall rejects list` has them all."
        yield f"These are {len(rows):,} of {total:,}, the first for each reason. {total - len(rows):,} left out.{rest}"
    # A dry run's rejections are not stored, and so have no ids. The page is narrow, so one mapping is not named.
    columns = ["id"] * (not is_dry) + ["file", "line"] + ["mapping"] * (len({row["mapping"] for row in rows}) > 1)
    columns += ["stage", "field", "reason"]
    cells = (row | {"line": str(row["line"]), "reason": as_plain(row["message"])} for row in rows)
    yield table(columns, ([row[name] for name in columns] for row in cells))


def _step(step: summary.Step, in_the_ui: str | None) -> str:
    return f"{step.purpose.capitalize()}: {f'{in_the_ui}, or ' if in_the_ui else ''}{as_markdown(f'`{step.command}`')}"


def _shares(batches: Sequence[BatchReport]) -> Iterator[summary.Row]:
    """A table row for each mapping and outcome, with a bar for its share of the rows read."""
    for mapping, counts in summary.totals(batches).items():
        stages = sum((Counter(batch["rejected_by_stage"].get(mapping, {})) for batch in batches), Counter[str]())
        parts = {name: counts[name] for name in OUTCOMES if name != "rejected"}
        parts |= {f"rejected at {stage}": count for stage, count in stages.items()}
        for name, count in parts.items():
            if count:
                share = count / counts["read"]
                bar = "█" * max(round(_BAR_WIDTH * share), 1)
                yield mapping, name, count, f"{bar} {share:.1%}" if share >= 0.001 else f"{bar} <0.1%"
