"""`rowcall rejects` and `rowcall batches`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.loading import DryRun, print_run, show_outcomes, show_warnings
from rowcall.cli.terminal import print_fields, print_records, print_table, say
from rowcall.contracts.reports import BatchReport
from rowcall.flows.options import ReplayOptions, RevertOptions

_SHOWN = 20

rejects = App(name="rejects", help="Rows that did not land: see them, replay them, or close them.")
batches = App(name="batches", help="The log of loaded and refused files: see it, or take a file back.")
app.command(rejects)
app.command(batches)


@Parameter(name="*")
@dataclass(frozen=True)
class Filters:
    """The options that narrow down which rejections a command acts on."""

    source: Annotated[str | None, Parameter(help="Only this source's.")] = None
    mapping: Annotated[str | None, Parameter(help="Only this mapping's.")] = None
    batch: Annotated[str | None, Parameter(help="Only this batch's.")] = None
    stage: Annotated[str | None, Parameter(help="Only those rejected at this stage.")] = None
    code: Annotated[str | None, Parameter(help="Only those with this code.")] = None


ANY = Filters()
Status = Annotated[str, Parameter(help="open, replayed, superseded, discarded, reverted or all.")]
Limit = Annotated[int | None, Parameter(help=f"How many to print; without --json, {_SHOWN} unless given.")]


@rejects.command(name="list")
def list_rejections(
    *,
    filters: Filters = ANY,
    status: Status = "open",
    everything: Annotated[bool, Parameter(name="--all", help="The same as --status all.")] = False,
    limit: Limit = None,
    common: Common = COMMON,
) -> None:
    """List rejections, grouped by reason and one by one."""
    chosen = asdict(filters) | {"status": "all" if everything else status}

    def show(result: dict[str, Any]) -> None:
        reasons = common.workspace.rejection_reasons(**chosen)
        total = sum(reason["count"] for reason in reasons)
        print_records(reasons[:_SHOWN], "count", "mapping", "stage", "code", "message")
        title = f"The first {len(result['rejections']):,} of {total:,}" if total > len(result["rejections"]) else "Rows"
        print_records(result["rejections"], "id", "file", "line", "mapping", "stage", "code", "status", title=title)
        if result["rejections"]:
            say("", f"Next: rowcall rejects show {result['rejections'][0]['id']}")
        else:
            say("No rejections.")

    common.print({"rejections": common.workspace.rejections(_limit(limit, common), **chosen)}, show)


@rejects.command
def show(rejection: str, /, *, common: Common = COMMON) -> None:
    """Show one rejection, with its original text."""

    def show_one(entry: dict[str, Any]) -> None:
        origin = ("source", "file", "line", "item", "mapping")
        names = (
            "id",
            "status",
            *origin,
            "stage",
            "code",
            "attempt_count",
            "first_seen_at",
            "last_seen_at",
            "replayed_at",
        )
        fields = {name: entry[name] for name in names}
        print_fields(fields | {"key": entry["original_key"], "original": entry["original"]})
        print_records(entry["errors"], "field", "code", "message", title="Errors")
        if len(lines := entry["lines"]) > 1:
            title = f"Seen {len(lines):,} times" + (f"; the last {_SHOWN}" if len(lines) > _SHOWN else "")
            print_records(lines[-_SHOWN:], "file", "line", "status", title=title)

    common.print(common.workspace.rejection(rejection), show_one)


@rejects.command
def replay(*ids: str, filters: Filters = ANY, dry_run: DryRun = False, common: Common = COMMON) -> int:
    """Run open rejections through today's definitions."""
    command = ReplayOptions(ids, dry_run, **asdict(filters)).command_line()
    return print_run(common.workspace.replay(*ids, dry_run=dry_run, **asdict(filters)), common, command)


@rejects.command
def discard(*ids: str, filters: Filters = ANY, common: Common = COMMON) -> None:
    """Close open rejections without loading them. They are kept for audit."""
    result = common.workspace.discard(*ids, **asdict(filters))
    common.print(result, lambda _: say(f"Discarded {result['discarded']:,}."))


@rejects.command
def export(file: Path, /, *, filters: Filters = ANY, status: Status = "open", common: Common = COMMON) -> None:
    """Write rejected rows, with what is wrong with each, to a CSV file for whoever sent them."""
    result = common.workspace.export_rejections(file, status=status, **asdict(filters))
    message = f"Wrote {result['exported']:,} rows to {file}. It holds their values, restricted ones too."
    common.print(result, lambda _: say(message))


@batches.default
def list_batches(
    batch: str | None = None, /, *, source: str | None = None, limit: Limit = None, common: Common = COMMON
) -> None:
    """List the batches, or show one by its id or the start of it."""
    if batch is not None:
        common.print(common.workspace.batch(batch), _show_batch)
    else:
        log = common.workspace.batches(_limit(limit, common), source)
        common.print({"batches": log}, lambda _: _show_log(log))


@batches.command
def dismiss(batch: str, /, *, common: Common = COMMON) -> None:
    """Stop trying a refused file until its content changes."""
    result = common.workspace.dismiss(batch)
    common.print(result, lambda _: say(f"{result['file']} is left alone until it changes."))


BatchIds = Annotated[str, Parameter(help="Each batch's id, or the start of it.")]


@batches.command
def revert(*ids: BatchIds, dry_run: DryRun = False, common: Common = COMMON) -> int:
    """Take the batches' files back, as if they had never come. All that was loaded since stays."""
    command = RevertOptions(ids, False, dry_run).command_line()
    return print_run(common.workspace.revert(*ids, dry_run=dry_run), common, command, "That is reverted already.")


@batches.command
def restore(*ids: BatchIds, dry_run: DryRun = False, common: Common = COMMON) -> int:
    """Undo a revert."""
    command = RevertOptions(ids, True, dry_run).command_line()
    return print_run(common.workspace.restore(*ids, dry_run=dry_run), common, command, "That is not reverted.")


def _limit(limit: int | None, common: Common) -> int | None:
    return _SHOWN if limit is None and not common.json else limit


def _show_log(log: list[BatchReport]) -> None:
    rows = []
    for batch in log:
        read, rejected = (sum(counts[name] for counts in batch["mappings"].values()) for name in ("read", "rejected"))
        what = batch["kind"], batch["source"], batch["file"], batch["status"]
        rows.append((batch["batch_id"][:8], batch["finished_at"][:19], *what, read, rejected))
    if rows:
        print_table(("id", "finished (UTC)", "kind", "source", "file", "status", "read", "rejected"), rows)
    else:
        say("No batches yet.")


def _show_batch(batch: BatchReport) -> None:
    names = ("batch_id", "kind", "source", "file", "status", "started_at", "finished_at", "run_id")
    print_fields({name: batch.get(name) for name in names})
    say("", *(f"Refused: {error['message']}" for error in batch.get("errors", [])))
    show_outcomes([batch])
    show_warnings([batch])
    print_records(batch["definitions"], "kind", "id", "version", "digest", title="Definitions")
    for mapping, stages in batch["rejected_by_stage"].items():
        say(*(f"Rejected by {mapping} at {stage}: {count:,}" for stage, count in stages.items()))
