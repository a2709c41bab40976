"""`plan`, with what `check` finds, since a change that can be applied may still leave a mapping behind."""

from pathlib import Path
from typing import Any

from rowcall.contracts.errors import DefinitionError
from rowcall.flows.admin import contracts
from rowcall.flows.admin.queries import Queries


def plan(root: Path) -> dict[str, Any]:
    planned = contracts.plan(root)
    try:
        Queries(root).check(None)
    except DefinitionError as error:
        planned["problems"] = [each.as_dict() for each in error.problems]
    return planned
