"""Names the undeclared keys that a rejected row brought with it.

Such a key may itself be data, and a rejection's errors reach the outputs. So it is not stored, but found again by
running the row's original text through its mapping.
"""

from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.stores import batch_log
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.builtin import output_keys
from rowcall.contracts.errors import DefinitionError
from rowcall.flows.admin import trial
from rowcall.flows.run import reading
from rowcall.tasks.validate import UNDECLARED_KEY


def with_keys_named(root: Path, rejection: dict[str, Any]) -> dict[str, Any]:
    """The rejection, with an error for each undeclared key in place of the one error that names none."""
    errors = []
    for error in rejection["errors"]:
        keys = _keys(root, rejection) if (error["code"], error["field"]) == (UNDECLARED_KEY, None) else []
        errors += [error | {"field": key} for key in keys] or [error]
    return rejection | {"errors": errors}


def _keys(root: Path, rejection: dict[str, Any]) -> list[str]:
    """The keys that the mapping writes for this row and its dataset lacks. Empty if the mapping cannot be loaded."""
    try:
        definitions = load_definitions(root)
    except DefinitionError:
        return []
    if (mapping := definitions.mappings.get(rejection["mapping"])) is None:
        return []
    with reading(root) as warehouse:
        layout = batch_log.layout_of(warehouse, rejection["original_partition"])
    source = definitions.sources.get(rejection["source"])
    results = trial.try_original(definitions, mapping, source, layout, rejection["original"])
    records = (result["transformed"] for result in results if result["item"] == rejection["item"])
    known = {*output_keys(mapping.dataset), *(error["field"] for error in rejection["errors"])}
    return [key for record in records if isinstance(record, dict) for key in record if key not in known]
