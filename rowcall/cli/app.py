"""The application, and the options that every command takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import App, Parameter

from rowcall.cli.terminal import clear_progress
from rowcall.contracts.columns.values import dump_json
from rowcall.workspace import Workspace

Result = TypeVar("Result")


def _version() -> str:
    from importlib.metadata import version

    return version("rowcall")


app = App(
    name="rowcall",
    help="Load CSV and JSON drops through contracts. Every row read ends in one named outcome.",
    version=_version,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)


@Parameter(name="*")
@dataclass(frozen=True)
class Common:
    """The options that every command takes."""

    directory: Annotated[Path, Parameter(name="-C", help="The workspace's folder.")] = Path()
    json: Annotated[bool, Parameter(help="Print the result as JSON.")] = False

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.directory)

    def print(self, result: Result, show: Callable[[Result], object]) -> None:
        """Print a result: as JSON under `--json`, and otherwise through `show`."""
        clear_progress()
        if self.json:
            print(dump_json(result))
        else:
            show(result)


COMMON = Common()
