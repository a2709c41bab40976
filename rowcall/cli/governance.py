"""The commands that change contracts safely, publish and read through them, and prune or copy the warehouse."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.loading import DryRun
from rowcall.cli.terminal import print_fields, print_records, print_table, say
from rowcall.contracts.columns.values import dump_json
from rowcall.contracts.errors import Problem

hold = App(name="hold", help="Keep a dataset's history, logs and rejections from being pruned.")
app.command(hold)

_HOLD_COLUMNS = ("id", "dataset", "reason", "placed_by", "placed_at", "released_at")


@app.command
def plan(*, common: Common = COMMON) -> None:
    """Show the changes from the registered definitions to the declared ones, with their DDL."""
    common.print(common.workspace.plan(), lambda result: _show_changes(result, "Next: rowcall apply"))


@app.command
def apply(*, common: Common = COMMON) -> None:
    """Make the changes that `plan` shows, in one transaction."""
    common.print(common.workspace.apply(), lambda result: _show_changes(result, "Applied."))


def _show_changes(result: dict[str, Any], ending: str) -> None:
    for change in result["changes"]:
        say(f"{change['action'].capitalize()} {change['kind']} {change['id']}")
        say(*(f"  {line}" for line in change["details"]), *(f"    {statement};" for statement in change["ddl"]))
    say(*(f"warning: {warning['message']}" for warning in result["warnings"]))
    if problems := result.get("problems"):
        say(*(f"error: {Problem(**problem)}" for problem in problems))
        ending = "Next: fix those errors, until rowcall check passes"
    say(ending if result["changes"] else "The warehouse has these definitions already.")


@app.command
def registry(
    name: Annotated[str | None, Parameter(help="Only this dataset's or mapping's.")] = None,
    /,
    *,
    common: Common = COMMON,
) -> None:
    """List every registered version of each dataset, mapping and adapter. --json adds their definitions."""
    versions = common.workspace.registry(name)
    columns = ("kind", "id", "version", "registered_at", "digest")
    common.print({"definitions": versions}, lambda _: print_records(versions, *columns))


@app.command
def publish(
    dataset: str,
    /,
    *,
    key: Annotated[
        list[str] | None, Parameter(help="The fields that identify a record, 1 to 8.", consume_multiple=True)
    ] = None,
    anchored: Annotated[bool, Parameter(help="Identify records by record_id, for data with no key.")] = False,
    minimum_days: Annotated[int | None, Parameter(help="Keep its history for at least this many days.")] = None,
    common: Common = COMMON,
) -> None:
    """Freeze a dataset's shape and record identity as a version of its read contract."""
    document = common.workspace.publish(dataset, key=key or (), anchored=anchored, minimum_days=minimum_days)
    common.print(document, _show_contract)


def _show_contract(document: dict[str, Any]) -> None:
    state = f"stale since {document['supersededAt']}" if document["supersededAt"] else "active"
    say(f"Version {document['contractVersion']} of {document['dataProductId']} is {state}.", "")
    key = ", ".join(document["recordKeyFieldIds"]) or "record_id (anchored)"
    days = document["publicationRetention"]["minimumDays"]
    print_fields({"view": document["servePathId"], "key": key, "minimum days": days})
    print_records(document["fields"], "name", "type", "nullable", "sensitivity", title="Fields")


@app.command
def unpublish(dataset: str, /, *, common: Common = COMMON) -> None:
    """Withdraw every version of a dataset's read contract, with their views. The records stay."""
    common.print(common.workspace.unpublish(dataset), lambda _: say(f"{dataset} has no read contract now."))


@app.command(version_flags=[])
def read(
    dataset: str,
    /,
    *,
    version: Annotated[int | None, Parameter(help="The version to pin; the active one, if none is given.")] = None,
    allow_stale: Annotated[bool, Parameter(help="Read a pinned version though it is superseded.")] = False,
    as_of: Annotated[str | None, Parameter(help="A batch's id, or a time: read from history.")] = None,
    contract: Annotated[bool, Parameter(help="Print the contract's document, and no records.")] = False,
    kind: Annotated[
        Literal["csv", "parquet", "json", "jsonl"] | None,
        Parameter(name="--format", help="By default that of the file's suffix, else csv."),
    ] = None,
    out: Annotated[Path | None, Parameter(help="Write to this file rather than to stdout.")] = None,
    raw: Annotated[bool, Parameter(help="In CSV, leave text that looks like a formula as it is.")] = False,
    common: Common = COMMON,
) -> None:
    """Serve a dataset's records through its read contract."""
    if contract:
        print(dump_json(common.workspace.read_contract(dataset, version)))
        return
    export = partial(
        common.workspace.export, version=version, allow_stale=allow_stale, as_of=as_of, escape_formulas=not raw
    )
    if out is not None:
        result = export(dataset, out, format=kind)
        common.print(result, lambda _: say(f"Wrote {result['rows']:,} records to {out}."))
        return
    from rowcall.connectors.scratch import Scratch

    # By way of a file, so that a slow pipe keeps no load waiting.
    with Scratch() as folder:
        path = Path(folder, "records")
        export(dataset, path, format="json" if common.json else kind)
        with path.open("rb") as records:
            shutil.copyfileobj(records, sys.stdout.buffer)


@hold.command(name="add")
def add_hold(dataset: str, /, *, reason: str | None = None, common: Common = COMMON) -> None:
    """Place a hold on a dataset."""
    common.print(common.workspace.hold(dataset, reason), lambda result: print_records([result], *_HOLD_COLUMNS))


@hold.command(name="list")
def list_holds(*, common: Common = COMMON) -> None:
    """List the holds, released ones too."""
    holds = common.workspace.holds()
    common.print({"holds": holds}, lambda _: print_records(holds, *_HOLD_COLUMNS, if_none="No holds."))


@hold.command
def release(number: int, /, *, common: Common = COMMON) -> None:
    """Release a hold, by its id."""
    common.print(common.workspace.release_hold(number), lambda result: print_records([result], *_HOLD_COLUMNS))


@app.command
def prune(
    *datasets: Annotated[str, Parameter(help="The datasets to prune; all, if none is named.")],
    older_than: Annotated[str, Parameter(help="How old a thing must be to go, such as 90d.")],
    dry_run: DryRun = False,
    common: Common = COMMON,
) -> None:
    """Delete old history, logs and closed rejections, except what holds and read contracts keep."""

    def show(result: dict[str, Any]) -> None:
        rows = [{"dataset": name} | counts for name, counts in result["datasets"].items()]
        print_records(rows, "dataset", "history", "rejections", "minimum_days", "held")
        say(f"Batches: {result['batches']:,}.")
        if dry_run:
            say("This was a dry run; nothing was deleted.")

    common.print(common.workspace.prune(*datasets, older_than=older_than, dry_run=dry_run), show)


@app.command
def copy(
    to: Annotated[str, Parameter(help="The empty warehouse: postgresql://user@host/database or duckdb:///FILE.")],
    *,
    dry_run: DryRun = False,
    common: Common = COMMON,
) -> None:
    """Copy the whole warehouse into an empty one, with every id, and check the copy."""
    common.print(common.workspace.copy(to, dry_run=dry_run), _show_copy)


def _show_copy(result: dict[str, Any]) -> None:
    print_table(("table", "rows"), ((name, rows) for name, rows in result["tables"].items() if rows))
    what = f"{result['rows']:,} rows from {result['from']} to {result['to']}"
    if result["dry_run"]:
        say("", f"This was a dry run: {what} can be copied, and nothing was kept.")
        return
    setting = "ROWCALL_WAREHOUSE" if os.environ.get("ROWCALL_WAREHOUSE") else "`warehouse` in rowcall.yaml"
    say(
        "",
        f"Copied {what}, and checked every table. To switch over, before anything else is loaded:",
        f"  1. Set {setting} to the URL that you gave --to.",
        "  2. Run rowcall ingest. The output folder then belongs to the copy, and the old warehouse is refused.",
        "  3. Delete the old warehouse once you no longer need it. No later erasure reaches it.",
    )
