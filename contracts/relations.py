"""Relations against the read contracts that they pin, and the order of loading that follows from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.definitions.relation import Relation
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.evolution import type_name
from rowcall.contracts.read_contracts import ReadContract

_FAMILIES = {"email": "string", "enum": "string", "long": "int"}


@dataclass(frozen=True)
class Reference:
    """A relation, with the fields of both sides as they are today, pair by pair."""

    child: str
    fields: list[Field]
    parent: Dataset
    parent_fields: list[Field]


def references(
    definitions: Definitions, children: Sequence[str], contracts: Mapping[str, Sequence[ReadContract]]
) -> list[Reference]:
    """Raises DefinitionError for each relation of these datasets that cannot be held."""
    found, problems = list[Reference](), list[Problem]()
    for child in (definitions.datasets[name] for name in dict.fromkeys(children) if name in definitions.datasets):
        for index, relation in enumerate(child.relations):
            bound = _bound(child, relation, definitions.datasets[relation.dataset], contracts.get(relation.dataset, ()))
            if isinstance(bound, Reference):
                found.append(bound)
            else:
                finding = Mistake(("relations", index, *bound.path), bound.code, bound.message)
                problems.append(definitions.problem(child.id, finding))
    if problems:
        raise DefinitionError(*problems)
    return found


def _bound(
    child: Dataset, relation: Relation, parent: Dataset, versions: Sequence[ReadContract]
) -> Reference | Mistake:
    name, contract = parent.id, next((each for each in versions if each.is_active), None)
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
    by_name = {spelling: each for each in contract.key_fields for spelling in (each.column, each.name)}
    frozen = [by_name[each] for each in relation.references or contract.key if each in by_name]
    is_whole = sorted(each.name for each in frozen) == sorted(contract.key)
    if not (is_whole and len(frozen) == len(relation.fields) == len(relation.references or frozen)):
        message = f"`{name}` may be matched only on [{', '.join(contract.key)}]. Name one field for each of those."
        return Mistake(("references" if relation.references else "fields",), "relation_key_not_permitted", message)
    own = list(filter(None, map(child.field, relation.fields)))
    theirs = [contract.successor(each, parent) or each for each in frozen]
    for one, other in zip(own, theirs, strict=True):
        if _family(one) != _family(other):
            message = (
                f"`{one.name}` is {type_name(one)}, and `{other.name}` of `{name}` is {type_name(other)}. Give them"
                " one type."
            )
            return Mistake(("fields",), "relation_type_mismatch", message)
    return Reference(child.id, own, parent, theirs)


def _family(field: Field) -> object:
    """Types of one family spell equal values alike."""
    if field.type == "decimal":
        return field.digits[1] or "int"
    return _FAMILIES.get(field.type, field.type)


def parents_first(definitions: Definitions, written: Mapping[str, set[str]]) -> list[str]:
    """`written` has the datasets of each source. Sources that need each other keep their order."""
    seen: set[str] = set()

    def after_its_parents(source: str) -> Iterator[str]:
        if source not in seen:
            seen.add(source)
            needed = {each.dataset for name in written[source] for each in _relations(definitions, name)}
            for other in (other for other in written if written[other] & needed):
                yield from after_its_parents(other)
            yield source

    return [each for source in written for each in after_its_parents(source)]


def _relations(definitions: Definitions, name: str) -> list[Relation]:
    return definitions.datasets[name].relations if name in definitions.datasets else []
