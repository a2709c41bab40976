"""The `check` command: finds every mistake that can be detected before a load."""

import re
from collections.abc import Iterator
from typing import Any

from rowcall.connectors.sources import files
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import Access
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import approvals
from rowcall.contracts.checks.text_cells import check_text_comparisons, reads_text
from rowcall.contracts.datasets.evolution import evolve
from rowcall.contracts.errors import DefinitionError, FileRefusedError, Problem, RowcallError
from rowcall.contracts.interfaces.approval import ApprovalState
from rowcall.contracts.workspace.loading import Definitions
from rowcall.contracts.workspace.relations import references
from rowcall.contracts.workspace.schedules import schedule_problems
from rowcall.flows.admin.trial import failed_tests


def check(definitions: Definitions, other: Definitions | None = None) -> dict[str, Any]:
    problems, warnings = [*definitions.template_mistakes, *schedule_problems(definitions)], list(definitions.warnings)
    documents = definitions.documents
    declared = [mapping for name, mapping in definitions.mappings.items() if f"mappings/{name}" in documents]
    for mapping in declared:
        problems += map(documents[f"mappings/{mapping.id}"].problem, failed_tests(definitions, mapping))
    for is_sure, problem in _text_comparisons_of_arrived_files(definitions):
        (problems if is_sure else warnings).append(problem)
    try:
        warnings += _against_warehouse(definitions) if other is None else _against_copy(definitions, other)
    except DefinitionError as error:
        problems += error.problems
    if problems:
        raise DefinitionError(*problems)
    mappings = {}
    for mapping in declared:
        is_compiled = not any(template.obstacles for template in mapping.templates)
        mappings[mapping.id] = {"checksum": mapping.checksum, "compiled": is_compiled}
    return {
        "status": "ok",
        "datasets": list(definitions.datasets),
        "sources": list(definitions.sources),
        **({"agents": list(definitions.agents)} if definitions.agents else {}),
        "mappings": mappings,
        "tests_passed": sum(len(mapping.declared.tests) for mapping in declared),
        "warnings": [warning.as_dict() for warning in warnings],
    }


def _against_warehouse(definitions: Definitions) -> list[Problem]:
    try:
        with open_warehouse(definitions.root, definitions.settings, Access.READ) as warehouse:
            planned, approved = migration.plan(warehouse, definitions), approvals.read_all(warehouse).values()
    except RowcallError as error:
        if isinstance(error, DefinitionError) or error.problems[0].code == "invalid_warehouse":
            raise DefinitionError(*error.problems) from None
        return [Problem("warehouse_not_compared", f"The datasets were not compared with the registered ones. {error}")]
    references(definitions, list(definitions.datasets), planned.contracts)
    states = (ApprovalState.of(approval, definitions.interfaces) for approval in approved)
    lapsed = (notice.problem for state in states for notice in state.left_out())
    return [*planned.warnings(definitions), *lapsed]


def _against_copy(definitions: Definitions, other: Definitions) -> list[Problem]:
    """Compare the datasets with those of `other`, an earlier copy, and refuse changes that would harm its records."""
    problems = [
        definitions.problem(name, refusal)
        for name, dataset in definitions.datasets.items()
        if name in other.datasets
        for refusal in evolve(other.datasets[name], dataset, definitions.settings.timezone).refusals
    ]
    if problems:
        raise DefinitionError(*problems)
    return [migration.undeclared(name) for name in other.datasets if name not in definitions.datasets]


def _text_comparisons_of_arrived_files(definitions: Definitions) -> Iterator[tuple[bool, Problem]]:
    """Check conditions on text cells for sources such as `inbox/*`, using their files' names to tell the format."""
    for source in (source for source in definitions.sources.values() if not reads_text(source)):
        # A path from the environment may be remote, or not be set here.
        local = source.model_copy(update={"path": [path for path in source.path if not re.search(r"://|\$\{", path)]})
        try:
            names = [arrival.name for arrival in files.arrivals(definitions.root, local)[0]]
        except FileRefusedError:
            # The person who runs `check` may not be allowed to list the files.
            continue
        arrived = source.model_copy(update={"path": names})
        for name in source.mappings:
            for is_sure, mistake in dict.fromkeys(check_text_comparisons(arrived, definitions.mappings[name])):
                yield is_sure, definitions.documents[f"mappings/{name}"].problem(mistake)
