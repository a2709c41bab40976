"""`rowcall interface`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_facts, print_records, print_table, say
from rowcall.contracts.columns.values import dump_json

interface = App(name="interface", help="Portable interfaces, and the datasets that implement them.", sort_key=10)
app.command(interface)

Name = Annotated[str, Parameter(help="The interface, as ID, ID@1.0.0 or ID@^1.0.0.")]
Datasets = Annotated[
    list[str] | None, Parameter(help="Only this implementation; may be repeated.", consume_multiple=False)
]
_SOME_LEFT_OUT = 3


@interface.command(name="list")
def list_interfaces(*, common: Common = COMMON) -> None:
    """List the interfaces and their implementations."""

    def show_all(result: dict[str, Any]) -> None:
        rows = [
            each | {"datasets": ", ".join(one["type"] for one in each["implementations"])}
            for each in result["interfaces"]
        ]
        print_records(rows, "id", "version", "contract_type", "status", "datasets")
        say(*["There are no interfaces in _contracts/."] * (not rows))

    common.print({"interfaces": common.workspace.interfaces()}, show_all)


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
    found = common.workspace.read_interface(name, *dataset or (), out=out)
    result = {
        "id": found.interface.id,
        "version": found.interface.version,
        "count": found.records.height,
        "errors": [each.as_dict() for each in found.errors],
        "warnings": [each.as_dict() for each in found.warnings],
    }
    if out is not None:
        common.print(result | {"file": str(out)}, lambda _: say(f"Wrote {found.records.height:,} records to {out}"))
    elif common.json:
        print(f'{dump_json(result)[:-1]},"records":[{found.json().str.join(",").item()}]}}')
    else:
        records = found.records.sort("_dataset", "_natural_key", "_record_id")
        print_table(records.columns, records.iter_rows(), groups_digits=False)
    return _SOME_LEFT_OUT if found.errors else 0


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
        print_facts(result["view"])
        say(*(f"{each['code']}: {each['message']}" for each in result["errors"]))

    result = common.workspace.try_interface(name, dataset, row)
    common.print(result, show_trial)
    return 1 if result["errors"] else 0


def _show_interface(found: dict[str, Any]) -> None:
    facts = ("id", "version", "contract_type", "name", "description", "digest", "status", "approved_at")
    others = [each for each in found.get("versions", ()) if each != found["version"]]
    print_facts(
        {name: found[name] for name in facts}
        | {"view": found["view"] and f'"{found["view"]}"', "other versions": ", ".join(others) or None}
    )
    for each in found["implementations"]:
        say("", f"{each['type']} ({each['file']}): {each['status']}")
        fields = ", ".join(f"{target} <- {source}" for target, source in each["fields"].items())
        print_facts({"digest": each["digest"], "fields": fields, "binding": each["binding"] or None}, "  ")
    say(*(f"warning: {each['message']}" for each in found["warnings"]))
