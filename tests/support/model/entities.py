"""Entities, worked out afresh from the links of the accepted rows and from the stored merges and splits."""

from collections import Counter
from typing import NamedTuple

from tests.support.model.definitions import ENTITY_FIELDS

MERGE, SPLIT = "merge", "split"


class Entities(NamedTuple):
    fields: dict[tuple[str, ...], tuple]
    """By each entity's sorted identifiers."""
    shared: set[str]
    undecided: set[str]
    """Identifiers that chains of links join against a guard. The model does not say which link gives way."""

    def holding(self, identifier):
        return next((identifiers for identifiers in self.fields if identifier in identifiers), None)


def find_entities(rows, rules, prefer):
    """`rules` gives MERGE or SPLIT for pairs of first identifiers. No identifier is in two pairs."""
    firsts = {row.subject for row in rows}
    links = {(row.subject, other) for row in rows for other in row.identifiers[1:]}
    merges = [pair for pair, kind in rules.items() if kind == MERGE and firsts.issuperset(pair)]
    splits = [pair for pair, kind in rules.items() if kind == SPLIT]

    def breaks_a_guard(identifiers):
        twins = {other for one, other in merges if one in identifiers and _type(one) == _type(other)}
        types = Counter(map(_type, identifiers & firsts - twins))
        return max(types.values()) > 1 or any(identifiers.issuperset(pair) for pair in splits)

    shared = {other for _, other in links if breaks_a_guard({first for first, end in links if end == other})}
    groups = _components(firsts, [*merges, *(link for link in links if link[1] not in shared)])
    fields = {tuple(sorted(group)): _fields(group, rows, prefer) for group in groups if not breaks_a_guard(group)}
    return Entities(fields, shared, set().union(*filter(breaks_a_guard, groups)))


def _type(identifier):
    return identifier.partition(":")[0]


def _components(nodes, links):
    groups = [{node} for node in nodes]
    for link in links:
        joined = set(link).union(*(group for group in groups if not group.isdisjoint(link)))
        groups = [joined, *(group for group in groups if group.isdisjoint(link))]
    return groups


def _fields(identifiers, rows, prefer):
    """Each field's non-blank value from the best source, then from a `legal_entity` row, then at the highest position."""
    own = [row for row in rows if row.subject in identifiers]
    ranked = sorted(own, key=lambda row: (row.dataset is None, row.position), reverse=True)
    values = []
    for index, name in enumerate(ENTITY_FIELDS):
        preferred = [*prefer.get(name, ()), *prefer.get("*", ())]
        in_turn = [row for source in preferred for row in ranked if row.source == source] + ranked
        values.append(next(filter(None, (row.fields[index] for row in in_turn)), None))
    return tuple(values)
