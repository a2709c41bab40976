"""`rowcall erase`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

from cyclopts import Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import clear_progress, print_fields, print_records, say
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.outcomes import FAILED
from rowcall.flows import summary

_MOST_FILES = 20


@app.command
def erase(
    dataset: str | None = None,
    /,
    *key: Annotated[str, Parameter(help="The key, or each of its parts.")],
    entity: Annotated[
        str | None, Parameter(help="An entity's id or identifier, in place of a dataset and key.")
    ] = None,
    yes: Annotated[bool, Parameter(help="Do not ask first.")] = False,
    dry_run: Annotated[bool, Parameter(help="Only show what would be purged.")] = False,
    common: Common = COMMON,
) -> int:
    """Purge a record or an entity from all that Rowcall stores and writes, and filter its rows from then on."""
    if not (yes or dry_run):
        preview = common.workspace.erase(dataset, *key, entity=entity, dry_run=True)
        clear_progress()
        with redirect_stdout(sys.stderr):
            _show(preview)
            _confirm()
    result = common.workspace.erase(dataset, *key, entity=entity, dry_run=dry_run)
    common.print(result, _show)
    return int(result["status"] == FAILED)


def _confirm() -> None:
    print("\nThis cannot be undone. Erase? [y/N] ", end="", flush=True)
    try:
        answer = sys.stdin.readline()
    except OSError:
        answer = ""
    if not answer:
        raise UsageError.of("not_confirmed", "Nothing was erased, as nobody answered. Give `--yes` to erase unasked.")
    if answer.strip().lower() not in ("y", "yes"):
        raise RowcallError.of("not_confirmed", "Nothing was erased.")


def _show(result: Any) -> None:
    say("To be purged:" if result["dry_run"] else "Purged:")
    rows = [{"dataset": name} | counts for name, counts in result["datasets"].items()]
    print_records(rows, "dataset", "records", "past_versions")
    print_fields({name: result[name] for name in ("entities", "identifiers", "rejections", "answers")})
    if blanked := [{"dataset": name} | counts for name, counts in result["blanked"].items()]:
        say("", "These records stay, with the fields that named the subject blank:")
        print_records(blanked, "dataset", "records", "past_versions")
    if names := ", ".join(result["unsearched_datasets"]):
        say("", f"The same files also feed {names}, whose records name no entity. Erase any that are left by key.")
    say("", "These source files held the subject, and are yours to handle:", *(f"  {name}" for name in result["files"]))
    if others := result["other_files"]:
        say("These files of the same sources may repeat its rows:", *(f"  {name}" for name in others[:_MOST_FILES]))
        if len(others) > _MOST_FILES:
            say(f"  and {len(others) - _MOST_FILES:,} more; --json lists them")
    say(*(error["message"] for error in result.get("errors", [])), *summary.deliveries(result))
