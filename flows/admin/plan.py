"""The `plan` command, with the mistakes that `check` finds, since a valid change may still break a mapping."""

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
        planned["problems"] = [problem.as_dict() for problem in error.problems]
    return planned
