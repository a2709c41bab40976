"""`rowcall status` and `rowcall report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import say
from rowcall.contracts.reports import Status, WrittenReport

_NEEDS_ATTENTION = 3

OneSource = Annotated[str | None, Parameter(help="Only this source, with nothing of the others.")]


@app.command
def status(*, source: OneSource = None, common: Common = COMMON) -> int:
    """Say what needs attention now, and exit with 3 if anything does."""
    result = common.workspace.status(source)
    common.print(result, _show_attention)
    return _NEEDS_ATTENTION if result["attention"] else 0


@app.command
def report(
    *,
    source: OneSource = None,
    since: Annotated[str | None, Parameter(help="How far back to go, such as 30d or 8w. By default, a year.")] = None,
    out: Annotated[Path | None, Parameter(help="The file to write. By default, report.html in the workspace.")] = None,
    common: Common = COMMON,
) -> None:
    """Write one HTML page on how the loads have gone, which works offline and quotes no cell."""

    def show(result: WrittenReport) -> None:
        _show_attention(result)
        say("", f"Wrote {result['file']}")

    common.print(common.workspace.report(source, since, out), show)


def _show_attention(result: Status) -> None:
    say("Needs attention:" if result["attention"] else "Nothing needs attention.")
    for item in result["attention"]:
        say("", f"{item['source']}: {item['message']}" if item["source"] else item["message"], f"  {item['next']}")
