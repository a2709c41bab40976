"""`rowcall pack`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_fields, print_records, say
from rowcall.contracts.errors import Problem, UsageError

pack = App(name="pack", help="Versioned sets of definitions, installed as a whole.", version_flags=())
app.command(pack)

Location = Annotated[Path, Parameter(help="The pack's folder, or its zip or tar archive.")]


def _repeated(text: str) -> Parameter:
    return Parameter(help=f"{text} May be repeated.", consume_multiple=False)


@Parameter(name="*")
@dataclass(frozen=True)
class Choices:
    """The options that `pack assess` and `pack apply` must be given alike."""

    override: Annotated[list[str] | None, _repeated("TARGET=PATH: put a resource elsewhere.")] = None
    adopt: Annotated[list[str] | None, _repeated("TARGET=DIGEST: let the pack replace that file of yours.")] = None
    preserve_seed: Annotated[list[str] | None, _repeated("TARGET: do not create this seed.")] = None
    setup: Annotated[Path | None, Parameter(help="A YAML file that maps interfaces onto your own datasets.")] = None
    installed_by: Annotated[str | None, Parameter(help="The installer's name for the lock.")] = None

    @property
    def keywords(self) -> dict[str, Any]:
        return {
            "overrides": _pairs(self.override, "--override TARGET=PATH"),
            "adopt": _pairs(self.adopt, "--adopt TARGET=DIGEST"),
            "preserve_seeds": self.preserve_seed,
            "setups": self.setup,
            "installed_by": self.installed_by,
        }


NO_CHOICES = Choices()


def _pairs(given: list[str] | None, form: str) -> dict[str, str]:
    pairs = {key: value for key, _, value in (pair.partition("=") for pair in given or ()) if value}
    if len(pairs) < len(given or ()):
        raise UsageError.of("invalid_usage", f"Write `{form}`, once for each target.")
    return pairs


@pack.command(name="list")
def list_packs(*, common: Common = COMMON) -> None:
    """List the installed packs."""
    packs, columns = common.workspace.packs(), ("id", "version", "installed_by", "digest")
    common.print({"packs": packs}, lambda _: print_records(packs, *columns, if_none="No pack is installed."))


@pack.command(version_flags=())
def build(
    path: Annotated[Path, Parameter(help="The folder of definitions; by default, the workspace.")] = Path(),
    /,
    *,
    id: Annotated[str | None, Parameter(help="The pack's id, such as example.tasks.")] = None,
    version: Annotated[str | None, Parameter(help="The pack's version, such as 1.0.0.")] = None,
    out: Annotated[Path | None, Parameter(help="Also write this .zip or .tar.gz archive.")] = None,
    common: Common = COMMON,
) -> None:
    """Check a folder's definitions, and write its manifest with their digests."""

    def show(result: dict[str, Any]) -> None:
        print_fields({name: result[name] for name in ("id", "version", "digest", "manifest", "archive")})
        print_records(result["resources"], "kind", "mode", "target", title="Resources")
        say(*(f"warning: {Problem(**warning)}" for warning in result["warnings"]))

    common.print(common.workspace.build_pack(path, id=id, version=version, out=out), show)


@pack.command
def assess(path: Location, /, *, choices: Choices = NO_CHOICES, common: Common = COMMON) -> int:
    """Show what applying a pack would do, with the digest that `apply` needs. Writes nothing."""

    def show(result: dict[str, Any]) -> None:
        _show_change(result)
        if result["applicable"]:
            downgrade = " --allow-downgrade" if result["status"] == "downgrade" else ""
            flags = f"{downgrade} --assessment {result['assessment_digest']}"
            say("", f"To apply it, repeat this command as `pack apply` with{flags}")

    result = common.workspace.assess_pack(path, **choices.keywords)
    common.print(result, show)
    return int(not result["applicable"])


@pack.command
def apply(
    path: Location,
    /,
    *,
    assessment: Annotated[str, Parameter(help="The digest that `pack assess` gave for the same options.")],
    allow_downgrade: Annotated[bool, Parameter(help="Go back to an older version.")] = False,
    choices: Choices = NO_CHOICES,
    common: Common = COMMON,
) -> None:
    """Make an assessed change, whole or not at all."""
    result = common.workspace.apply_pack(path, assessment, allow_downgrade=allow_downgrade, **choices.keywords)
    common.print(result, _show_change)


@pack.command
def uninstall(
    name: Annotated[str, Parameter(help="The pack's id.")],
    /,
    *,
    keep_modified: Annotated[bool, Parameter(help="Keep the managed files that were edited, as your own.")] = False,
    leave_records: Annotated[bool, Parameter(help="Remove datasets that have records, which stay stored.")] = False,
    dry_run: Annotated[bool, Parameter(help="Only show what would be removed.")] = False,
    common: Common = COMMON,
) -> int:
    """Remove a pack's managed files. Its seeds and all records stay."""
    result = common.workspace.uninstall_pack(
        name, keep_modified=keep_modified, leave_records=leave_records, dry_run=dry_run
    )
    common.print(result, _show_change)
    return int(not result["applicable"])


def _show_change(result: dict[str, Any]) -> None:
    packs = list(filter(None, (result["current"], result["desired"])))
    say(f"{packs[0]['id']} {' -> '.join(dict.fromkeys(pack['version'] for pack in packs))}: {result['status']}", "")
    setups = [setup | {"mode": "yours"} for setup in result["setups"]]
    print_records([*result["resources"], *setups, result["lock"] | {"mode": ""}], "action", "mode", "target")
    for setup in setups:
        if setup["diff"]:
            say("", *setup["diff"].splitlines())
    say(*(f"{kind}: {Problem(**problem)}" for kind in ("warning", "error") for problem in result[f"{kind}s"]))
    if "receipt" in result:
        say("", "Done.")
