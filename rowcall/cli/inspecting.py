"""The commands that look at definitions and records."""

import base64
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_fields, print_records, print_table, say
from rowcall.contracts.errors import Problem

_MOST_LINES = 5


@app.command
def check(
    *,
    against: Annotated[
        Path | None, Parameter(help="Compare with this copy of the workspace, not with the warehouse.")
    ] = None,
    common: Common = COMMON,
) -> None:
    """Validate the definitions, run the mapping tests, and report incompatible changes."""

    def show(result: dict[str, Any]) -> None:
        say(*(f"warning: {Problem(**warning)}" for warning in result["warnings"]))
        counts = ", ".join(f"{name}: {len(result[name])}" for name in ("datasets", "mappings", "sources"))
        compiled = sum(mapping["compiled"] for mapping in result["mappings"].values())
        passed = result["tests_passed"]
        say(f"The definitions are sound ({counts}). Mappings compiled: {compiled}. Tests passed: {passed}.")

    common.print(common.workspace.check(against), show)


@app.command(name="try")
def try_mapping(
    mapping: str,
    /,
    *,
    row: Annotated[str | None, Parameter(help="One row, as a JSON object.")] = None,
    file: Annotated[Path | None, Parameter(help="A file, read as the mapping's source would.")] = None,
    limit: Annotated[int, Parameter(help="How many of the file's rows to try.")] = 1000,
    common: Common = COMMON,
) -> int:
    """Run rows through a mapping and show what it makes of them. Writes nothing."""
    result = common.workspace.try_mapping(mapping, row, file, limit)
    trials = result.get("rows", [result])
    common.print(result, lambda _: _show_trials(trials))
    if row is not None and result["stage"] is None:
        return 1
    return 3 if any(trial["errors"] for trial in trials) else 0


def _show_trials(trials: list[dict[str, Any]]) -> None:
    for trial in trials:
        verdict = "rejected" if trial["errors"] else trial["stage"]
        say(f"Line {trial['line']}: {verdict}" if "line" in trial else verdict.capitalize())
        for name in (name for name in ("lookups", "transformed", "mdm_input") if name in trial):
            for document in filter(None, trial[name] if isinstance(trial[name], list) else [trial[name]]):
                if name == "lookups":
                    document = {lookup: record or "(none)" for lookup, record in document.items()}
                say(f"  {name}")
                print_fields(document if isinstance(document, dict) else {"": document}, "    ")
        if blanked := list(filter(None, trial.get("blanked") or ())):
            names = (name for entry in blanked for name in (entry if isinstance(entry, list) else [entry]))
            say(f"  Lands blank, as its value does not fit: {', '.join(dict.fromkeys(names))}")
        say(*(f"  {error['stage']}: {error['code']}: {error['message']}" for error in trial["errors"]))


@app.command
def sql(query: str, /, *, common: Common = COMMON) -> None:
    """Query the analytics file."""
    frame = common.workspace.sql(query)
    result = {"columns": frame.columns, "rows": frame.to_dicts()}
    common.print(result, lambda _: print_table(frame.columns, frame.rows(), groups_digits=False))


@app.command
def why(
    dataset: str,
    /,
    *key: Annotated[str, Parameter(help="The key, or each of its parts.", required=True)],
    common: Common = COMMON,
) -> None:
    """Show each version of a record with its file, line and mapping, its entity, and the rejections of its key."""

    def show(result: dict[str, Any]) -> None:
        print_fields({name: result[name] for name in ("dataset", "key", "status", "last_seen_in")})
        for number, version in enumerate(result["versions"], 1):
            place = f"{version['file']}:{version['line']}" if version["line"] else f"absent from {version['file']}"
            say("", f"Version {number}: {place}, through {version['mapping']}, as {version['record_type']}")
            if version["withdrawn_by"]:
                say(f"  Withdrawn by batch {version['withdrawn_by'][:8]}")
            elif again := [f"{line['file']}:{line['line']}" for line in version["lines"][1:]]:
                more = f", and {len(again) - _MOST_LINES:,} earlier lines; --json lists them" * (
                    len(again) > _MOST_LINES
                )
                say(f"  Said again in {', '.join(again[-_MOST_LINES:])}{more}")
            print_fields(version["values"], "  ")
            for name, origins in version.get("looked_up", {}).items():
                say(f"  {name} was looked up in {', '.join(origins)}, as of batch {version['batch_id'][:8]}")
        parties = ((f"Entity in {name}", party) for name, party in result["parties"].items())
        for title, entity in (("Entity", result["entity"]), *parties):
            if entity:
                say("", title)
                print_fields(entity, "  ")
        print_records(result["rejections"], "id", "file", "line", "status", "message", title="Rejections")

    common.print(common.workspace.why(dataset, *key), show)


@app.command
def catalog(*, common: Common = COMMON) -> None:
    """Print every definition as Markdown, with the columns that feed each field."""
    common.print({"markdown": common.workspace.catalog()}, lambda result: print(result["markdown"], end=""))


@app.command
def schemas(
    *,
    check: Annotated[bool, Parameter(help="Write nothing, and exit with 1 if one is missing or stale.")] = False,
    common: Common = COMMON,
) -> int:
    """Write the JSON Schemas that give editors completion in the YAML files. Run it again after an upgrade."""
    result = common.workspace.schemas(check=check)
    is_behind = any(schema["status"] in ("missing", "stale") for schema in result["schemas"])

    def show(_: object) -> None:
        rows = ([schema[key] for key in ("file", "status", "describes", "first_line")] for schema in result["schemas"])
        print_table(("schema", "status", "describes", "files that start with"), rows)
        if is_behind:
            say("", "Run this without --check to write them.")

    common.print(result, show)
    return int(is_behind)


@app.command
def document(
    reference: Annotated[str, Parameter(help="The document's id, or a digest.")],
    /,
    *,
    out: Annotated[Path | None, Parameter(help="Write it to this file rather than to stdout.")] = None,
    common: Common = COMMON,
) -> None:
    """Fetch a document's content."""
    from rowcall.connectors.outputs.saving import saving

    content = common.workspace.document(reference)
    if out is not None:
        with saving(out) as draft:
            draft.write_bytes(content)
        common.print({"file": str(out), "bytes": len(content)}, lambda _: say(f"Wrote {out}"))
    else:
        common.print({"content": base64.b64encode(content).decode()}, lambda _: sys.stdout.buffer.write(content))
