"""Checks datasets' relations against their parents' read contracts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcall.contracts.datasets.evolution import type_name
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.dataset import Dataset, Relation
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.workspace.loading import Definitions

_FAMILIES = {"email": "string", "enum": "string", "long": "int"}


@dataclass(frozen=True)
class Reference:
    """A checked relation: the child's fields, and the parent's fields that they must match, in the same order."""

    child: str
    fields: list[Field]
    parent: Dataset
    parent_fields: list[Field]


def references(
    definitions: Definitions, children: Sequence[str], contracts: Mapping[str, Sequence[ReadContract]]
) -> list[Reference]:
    """Check the relations of these datasets and return them. Raises DefinitionError for those that cannot hold."""
    resolved, problems = list[Reference](), list[Problem]()
    for child in (definitions.datasets[name] for name in dict.fromkeys(children) if name in definitions.datasets):
        for index, relation in enumerate(child.relations):
            active = next((version for version in contracts.get(relation.dataset, ()) if version.is_active), None)
            bound = _bound(child, relation, definitions.datasets[relation.dataset], active)
            if isinstance(bound, Reference):
                resolved.append(bound)
            else:
                problems.append(definitions.problem(child.id, bound.under("relations", index)))
    if problems:
        raise DefinitionError(*problems)
    return resolved


def _bound(child: Dataset, relation: Relation, parent: Dataset, contract: ReadContract | None) -> Reference | Mistake:
    name = parent.id
    if contract is None:
        message = f"`{name}` has no active read contract. Load its source alone, then run `rowcall publish {name}`."
        return Mistake(("dataset",), "relation_unpublished", message)
    if relation.version != contract.version:
        is_stale = relation.version < contract.version
        message = (
            f"Version {relation.version} of `{name}` is {'stale' if is_stale else 'not published'}. See `rowcall read"
            f" {name} --contract`, then pin `version: {contract.version}`."
        )
        return Mistake(("version",), "relation_stale" if is_stale else "relation_unpublished", message)
    if not contract.key:
        message = f"`{name}` is anchored, so it has no key to match. Publish it with `--key`, and pin that version."
        return Mistake(("dataset",), "relation_anchored", message)
    by_name = {spelling: field for field in contract.key_fields for spelling in (field.column, field.name)}
    frozen = [by_name[spelling] for spelling in relation.references or contract.key if spelling in by_name]
    is_whole = sorted(field.name for field in frozen) == sorted(contract.key)
    if not (is_whole and len(frozen) == len(relation.fields) == len(relation.references or frozen)):
        message = f"`{name}` may be matched only on [{', '.join(contract.key)}]. Name one field for each of those."
        return Mistake(("references" if relation.references else "fields",), "relation_key_not_permitted", message)
    child_fields = list(filter(None, map(child.field, relation.fields)))
    parent_fields = [contract.successor(field, parent) or field for field in frozen]
    for one, other in zip(child_fields, parent_fields, strict=True):
        if _family(one) != _family(other):
            types = f"`{one.name}` is {type_name(one)}, and `{other.name}` of `{name}` is {type_name(other)}"
            return Mistake(("fields",), "relation_type_mismatch", f"{types}. Give them one type.")
    return Reference(child.id, child_fields, parent, parent_fields)


def _family(field: Field) -> object:
    """A label for a field's type. Types with the same label write equal values alike, so a relation can match them."""
    if field.type == "decimal":
        return field.digits[1] or "int"
    return _FAMILIES.get(field.type, field.type)
