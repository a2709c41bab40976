"""The commands that make a workspace and load it."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_table, say
from rowcall.contracts.outcomes import CHANGE_COUNTS, COMPLETED, COUNTS, FAILED, WITH_REJECTIONS
from rowcall.contracts.reports import BatchReport, RunReport
from rowcall.flows import summary
from rowcall.flows.options import BackfillOptions, IngestOptions, ReloadOptions
from rowcall.workspace import as_day

_EXIT_CODES = {COMPLETED: 0, FAILED: 1, WITH_REJECTIONS: 3}

DryRun = Annotated[bool, Parameter(help="Print the true counts, and write nothing.")]
Force = Annotated[bool, Parameter(help="Lift failed checks, max_rejected and max_deleted for this run.")]


def _reading(text: str) -> Parameter:
    return Parameter(help=text, group="How to read the file, where it is ambiguous")


@Parameter(name="*")
@dataclass(frozen=True)
class ReadingOptions:
    format: Annotated[str | None, _reading("csv, tsv, json, jsonl, parquet, xlsx, xls or ods.")] = None
    member: Annotated[str | None, _reading("The file to read from a zip of several.")] = None
    encoding: Annotated[str | None, _reading("Such as shift_jis or windows-1251.")] = None
    delimiter: Annotated[str | None, _reading("One or more characters, or tab.")] = None
    quoting: Annotated[str | None, _reading("standard, backslash or none.")] = None
    short_rows: Annotated[str | None, _reading("load, if rows leave out their last empty cells; or reject.")] = None
    header_row: Annotated[int | None, _reading("The header's line.")] = None
    header_height: Annotated[int | None, _reading("How many rows are joined into the columns' names.")] = None
    extra_header_rows: Annotated[int | None, _reading("How many rows under the header belong to it.")] = None
    columns: Annotated[str | None, _reading("Names for the columns, as in id,name,total.")] = None
    sheet: Annotated[str | None, _reading("The workbook's sheet.")] = None
    records_at: Annotated[str | None, _reading("A JSON pointer to the array of records, such as /data.")] = None
    null_values: Annotated[str | None, _reading("Cells to read as empty, as in NULL,NA.")] = None
    dates: Annotated[str | None, _reading("dmy or mdy.")] = None
    decimal_mark: Annotated[str | None, _reading("A dot or a comma.")] = None
    fine_seconds: Annotated[str | None, _reading("cut, for times finer than a microsecond; or reject.")] = None


NO_READING_OPTIONS = ReadingOptions()


@app.command
def init(
    folder: Annotated[Path, Parameter(help="Where to write it.")] = Path(),
    /,
    *,
    sample: Annotated[Path | None, Parameter(name="--from", help="Draft definitions that load this file.")] = None,
    reading: ReadingOptions = NO_READING_OPTIONS,
    common: Common = COMMON,
) -> None:
    """Write a working example, or definitions drafted from your own file."""
    from rowcall.flows.admin.init import init

    target, options = common.directory / folder, asdict(reading)
    for name in ("columns", "null_values"):
        if options[name] is not None:
            options[name] = [part.strip() for part in options[name].split(",")]
    result = init(target.resolve(), sample, **options)
    lines = [f"Wrote {target / name}" for name in result["files"]]
    if result["guesses"]:
        lines += ["", "Check these guesses:", *(f"  {guess}" for guess in result["guesses"])]
    common.print(result, lambda _: say(*lines, "", f"Next: {_with_folder('rowcall ingest', target)}"))


@app.command
def ingest(
    *sources: Annotated[str, Parameter(help="The sources to load; all, if none is named.")],
    file: Annotated[Path | None, Parameter(help="Load only this file.")] = None,
    dataset: Annotated[
        str | None, Parameter(help="With --file: bind its columns to this dataset's fields by name.")
    ] = None,
    dry_run: DryRun = False,
    force: Force = False,
    again: Annotated[bool, Parameter(help="Also load unchanged files, with today's definitions.")] = False,
    settle: Annotated[
        bool, Parameter(help="Wait for files that are younger than their source's settle. For cron.")
    ] = False,
    common: Common = COMMON,
) -> int:
    """Load the files that are new or changed."""
    report = common.workspace.ingest(
        *sources, file=file, dataset=dataset, dry_run=dry_run, force=force, again=again, settle=settle
    )
    options = IngestOptions(sources, str(file) if file else None, dataset, dry_run, force, again, settle)
    return print_run(report, common, options.command_line())


@app.command
def backfill(
    source: str,
    /,
    *,
    start: Annotated[str, Parameter(name="--from", help="The first date, such as 2026-03-01.")],
    end: Annotated[str, Parameter(name="--to", help="The last date, included.")],
    dry_run: DryRun = False,
    force: Force = False,
    common: Common = COMMON,
) -> int:
    """Load a range of dates again with today's definitions."""
    options = BackfillOptions(source, as_day(start), as_day(end), dry_run, force)
    report = common.workspace.backfill(source, start, end, dry_run=dry_run, force=force)
    return print_run(report, common, options.command_line())


@app.command
def reload(
    *datasets: Annotated[str, Parameter(help="The datasets to make afresh.")],
    dry_run: DryRun = False,
    force: Force = False,
    common: Common = COMMON,
) -> int:
    """Make datasets afresh from their files, as after a change of the key."""
    report = common.workspace.reload(*datasets, dry_run=dry_run, force=force)
    return print_run(report, common, ReloadOptions(datasets, dry_run, force).command_line())


@app.command
def deliver(
    *,
    wait: Annotated[str | None, Parameter(help="Stay this long for retries, such as 10m.")] = None,
    now: Annotated[bool, Parameter(help="Also send the changes whose next attempt is not due yet.")] = False,
    common: Common = COMMON,
) -> int:
    """Send the changes that wait for webhooks."""
    return print_run(common.workspace.deliver(wait=wait, now=now), common, "rowcall deliver", "Nothing is waiting.")


@app.command
def up(
    *,
    port: Annotated[int | None, Parameter(help="For the server that it starts; 4200, or any free one.")] = None,
    common: Common = COMMON,
) -> None:
    """Run the schedules and Prefect's UI, with forms for backfill, replay, revert and more, until interrupted."""

    def announce(serving: dict[str, Any]) -> None:
        lines = f"Serving {', '.join(serving['deployments'])}.", f"UI: {serving['ui']}", "Stop with Ctrl-C."
        common.print(serving, lambda _: say(*lines))
        sys.stdout.flush()

    common.workspace.up(port, announce)


@app.command
def rebuild(*, common: Common = COMMON) -> None:
    """Write all outputs again."""

    def show(result: dict[str, Any]) -> None:
        _show_earlier(result.get("earlier", []))
        say(*(f"Wrote {name}" for name in result["outputs"]))

    common.print(common.workspace.rebuild(), show)


def print_run(report: RunReport, common: Common, command: str, when_idle: str = "Nothing new to load.") -> int:
    """Print a run's report, and return its exit code. `command` is how to start that run again."""
    common.print(report, lambda _: _show_run(report, common.directory, command, when_idle))
    return _EXIT_CODES[report["status"]]


def _show_run(report: RunReport, directory: Path, command: str, when_idle: str) -> None:
    pending = [*summary.waiting_files(report), *summary.deliveries(report)]
    _show_earlier(report.get("earlier", []))
    if not (report["batches"] or report.get("errors") or pending):
        say(when_idle)
        if "earlier" not in report:
            return
    show_outcomes(report["batches"])
    if report["batches"] and pending:
        say("")
    say(*pending)
    if failures := list(summary.failures(report)):
        say("", *failures)
    status = report["status"].replace("_", " ").capitalize()
    say("", f"{status}. This was a dry run; nothing was written." if report.get("dry_run") else f"{status}.")
    for step in summary.next_steps(report, command):
        say(f"Next: {_with_folder(step.command, directory)}  ({step.purpose})")
    show_warnings(report["batches"])


def _show_earlier(batches: Sequence[BatchReport]) -> None:
    if batches:
        say(summary.earlier_lines(batches)[0], "")
        show_outcomes(batches)
        show_warnings(batches)
        say("")


def show_warnings(batches: Sequence[BatchReport]) -> None:
    if warnings := summary.warnings(batches):
        say("", *(f"Warning: {line}" for line in warnings))


def show_outcomes(batches: Sequence[BatchReport]) -> None:
    if counts := summary.outcome_rows(batches):
        print_table(("file", "mapping", *COUNTS), counts)
    if changes := summary.change_rows(batches):
        say(*[""] * bool(counts))
        print_table(("batch", "file", "live records of", *CHANGE_COUNTS), changes)
    if reasons := summary.top_reasons(batches):
        say("", "Top rejection reasons")
        rows = [
            (top["count"], top["mapping"], top["stage"], f"{top['file']}:{top['line']}", top["message"])
            for top in reasons
        ]
        print_table(("rows", "mapping", "stage", "first at", "reason"), rows)
        say(*filter(None, [summary.other_reasons(batches)]))
    if remarks := list(summary.remarks(batches)):
        say("", *remarks)


def _with_folder(command: str, directory: Path) -> str:
    return command if directory == Path() else f"{command} -C {shlex.quote(str(directory))}"
