"""`rowcall interface`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_fields, print_records, print_table, say
from rowcall.contracts.columns.values import dump_json

interface = App(name="interface", help="Portable interfaces, and the datasets that implement them.")
app.command(interface)

Name = Annotated[str, Parameter(help="The interface, as ID, ID@1.0.0 or ID@^1.0.0.")]
Datasets = Annotated[
    list[str] | None, Parameter(help="Only this implementation; may be repeated.", consume_multiple=False)
]
_SOME_LEFT_OUT = 3


@interface.command(name="list")
def list_interfaces(*, common: Common = COMMON) -> None:
    """List the interfaces and their implementations."""
    interfaces = common.workspace.interfaces()
    rows = [row | {"datasets": ", ".join(dataset["type"] for dataset in row["implementations"])} for row in interfaces]
    columns = ("id", "version", "contract_type", "status", "datasets")
    if_none = "There are no interfaces in _contracts/."
    common.print({"interfaces": interfaces}, lambda _: print_records(rows, *columns, if_none=if_none))


@interface.command
def show(name: Name, /, *, common: Common = COMMON) -> None:
    """Show an interface's digest, and each implementation with its digest and fields."""
    common.print(common.workspace.interface(name), _show_interface)


@interface.command
def approve(name: Name, /, *, dataset: Datasets = None, common: Common = COMMON) -> None:
    """Pin today's implementations by name and digest, and give them a view in the analytics file."""
    common.print(common.workspace.approve_interface(name, *dataset or ()), _show_interface)


@interface.command
def revoke(name: Name, /, *, common: Common = COMMON) -> None:
    """Withdraw an approval, and remove its view."""
    common.print(common.workspace.revoke_interface(name), lambda result: say(f"Revoked {result['revoked']}"))


@interface.command
def read(
    name: Name,
    /,
    *,
    dataset: Datasets = None,
    out: Annotated[Path | None, Parameter(help="Write the records to this .csv, .parquet or .jsonl file.")] = None,
    common: Common = COMMON,
) -> int:
    """Read the valid records of the approved implementations."""
    reading = common.workspace.read_interface(name, *dataset or (), out=out)
    result = {
        "id": reading.interface.id,
        "version": reading.interface.version,
        "count": reading.records.height,
        "errors": [problem.as_dict() for problem in reading.errors],
        "warnings": [problem.as_dict() for problem in reading.warnings],
    }
    if out is not None:
        common.print(result | {"file": str(out)}, lambda _: say(f"Wrote {reading.records.height:,} records to {out}"))
    elif common.json:
        print(f'{dump_json(result)[:-1]},"records":[{reading.json().str.join(",").item()}]}}')
    else:
        records = reading.records.sort("_dataset", "_natural_key", "_record_id")
        print_table(records.columns, records.iter_rows(), groups_digits=False)
    return _SOME_LEFT_OUT if reading.errors else 0


@interface.command(name="try")
def try_record(
    name: Name,
    dataset: str,
    /,
    *,
    row: Annotated[str, Parameter(help="A record of the dataset, as a JSON object.")],
    common: Common = COMMON,
) -> int:
    """Show one record's view, and whether it is valid. Writes nothing."""

    def show_trial(result: dict[str, Any]) -> None:
        print_fields(result["view"])
        say(*(f"{error['code']}: {error['message']}" for error in result["errors"]))

    result = common.workspace.try_interface(name, dataset, row)
    common.print(result, show_trial)
    return 1 if result["errors"] else 0


def _show_interface(result: dict[str, Any]) -> None:
    names = ("id", "version", "contract_type", "name", "description", "digest", "status", "approved_at")
    others = [version for version in result.get("versions", ()) if version != result["version"]]
    view = result["view"] and f'"{result["view"]}"'
    print_fields({name: result[name] for name in names} | {"view": view, "other versions": ", ".join(others) or None})
    for dataset in result["implementations"]:
        say("", f"{dataset['type']} ({dataset['file']}): {dataset['status']}")
        fields = ", ".join(f"{target} <- {source}" for target, source in dataset["fields"].items())
        print_fields({"digest": dataset["digest"], "fields": fields, "binding": dataset["binding"] or None}, "  ")
    say(*(f"warning: {warning['message']}" for warning in result["warnings"]))
