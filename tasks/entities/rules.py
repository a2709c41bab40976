"""Regroups stored entities, as for a merge or a split by hand, which is kept as a rule that later loads obey."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, entity_rules, identifier_graph
from rowcall.connectors.warehouse.stores.entity_rules import MERGE, SPLIT
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE
from rowcall.connectors.warehouse.stores.ledger import Ledger, ledger_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.errors import UsageError
from rowcall.contracts.mappings.identifiers import is_usable
from rowcall.tasks.entities import fields
from rowcall.tasks.entities.lookup import find_entity, find_identifiers
from rowcall.tasks.entities.resolution import Resolution, as_nodes, regroup, save_identifiers


class Rule(NamedTuple):
    """A merge or a split of two lists of identifiers, given by number. A merge pairs them off in order."""

    kind: str
    one_side: list[int]
    other_side: list[int]


def merge_rule(warehouse: Warehouse, one: str, other: str) -> tuple[Rule, pl.DataFrame]:
    """Builds the rule that merges two entities. Returns the rule and the identifiers of both entities.

    For each type that both have, the rule pairs their primary identifiers, to count as one against the type's limit.
    """
    entities = [find_entity(warehouse, reference).entity for reference in (one, other)]
    if entities[0] == entities[1]:
        raise UsageError.of("already_merged", "These are one entity already.")
    named = [number for reference in (one, other) for number in find_identifiers(warehouse, reference)["number"]]
    members = identifier_graph.members(warehouse, entities)
    primaries = members.filter("is_primary").sort(~pl.col("number").is_in(named), "primary_id")
    primaries = primaries.unique(["entity", "uri", "id_type"], keep="first", maintain_order=True)
    left, right = (primaries.filter(entity=entity) for entity in entities)
    pairs = left.join(right, on=["uri", "id_type"], maintain_order="left")
    ends = pairs.select("number", "number_right").rows() or [(left["number"][0], right["number"][0])]
    # Only a rule that names both an individual and a business joins them.
    typed = (
        members.filter(entity=entity).drop_nulls(ENTITY_TYPE).unique(ENTITY_TYPE, keep="first") for entity in entities
    )
    mixed = next(typed).join(next(typed), how="cross").filter(pl.col(ENTITY_TYPE) != pl.col(f"{ENTITY_TYPE}_right"))
    ends += [pair for pair in mixed.select("number", "number_right").rows() if pair not in ends]
    return Rule(MERGE, [end for end, _ in ends], [end for _, end in ends]), members


def split_rule(warehouse: Warehouse, reference: str, identifiers: Sequence[str]) -> tuple[Rule, pl.DataFrame]:
    """Returns a rule that splits `identifiers` (by default `reference`) off an entity, and the entity's identifiers."""
    match = find_entity(warehouse, reference)
    members, leaving = identifier_graph.members(warehouse, [match.entity]), list[int]()
    for identifier in identifiers:
        numbers = find_identifiers(warehouse, identifier).filter(entity=match.entity)["number"]
        if numbers.is_empty():
            message = "The entity lacks one of those identifiers. See `rowcall entity show`."
            raise UsageError.of("identifier_not_found", message)
        leaving.extend(numbers)
    if not leaving and match.identifier:
        leaving = [match.identifier]
    staying = [number for number in members.filter("is_primary")["number"] if number not in leaving]
    if not (leaving and staying):
        message = "Name the identifiers to split off, and leave one that comes first in some row."
        raise UsageError.of("invalid_split", message)
    return Rule(SPLIT, leaving, staying), members


def apply_rule(
    warehouse: Warehouse, rule: Rule, members: pl.DataFrame, reason: str | None, identity: Identity, salt: str
) -> None:
    """Stores a rule, cancels earlier rules that it contradicts, and regroups `members`, its entities' identifiers."""
    overruled = _contradicted(entity_rules.in_force(warehouse), rule, members)
    added = entity_rules.add(warehouse, pl.DataFrame([rule._asdict()]), reason)
    entity_rules.overrule(warehouse, overruled, by=added["number"].item())
    judge_afresh(_ledger(warehouse), members, identity, salt)


def _contradicted(earlier: entity_rules.Rules, rule: Rule, members: pl.DataFrame) -> pl.Series:
    """The earlier splits whose sides a new merge joins, or the earlier merges that a new split cuts across."""
    if rule.kind == MERGE:
        named = earlier.splits.join(members, on="number", how="semi")
    else:
        ends = earlier.merges.unpivot(index="rule", value_name="number")
        sides = (ends.filter(pl.col("number").is_in(side)) for side in (rule.one_side, rule.other_side))
        named = pl.concat(side.with_columns(side=place) for place, side in enumerate(sides))
    return named.filter(pl.col("side").n_unique().over("rule") > 1)["rule"]


def _ledger(warehouse: Warehouse) -> Ledger:
    return ledger_of(warehouse, built_in(LEGAL_ENTITY))


def judge_afresh(
    ledger: Ledger, members: pl.DataFrame, identity: Identity, salt: str, subjects: pl.Series | None = None
) -> Resolution:
    """Regroups these identifiers and stores the result. Every shared identifier and refused link is judged afresh.

    `subjects` has the primary ids that may have lost their last description, or have one again.
    """
    warehouse = ledger.warehouse
    touched = as_nodes(pl.concat([members, identifier_graph.reopen_conflicts(warehouse)]).unique("number"))
    # A value that has been blocked since it was stored links nothing either.
    touched = touched.sort("number").with_columns(is_shared=~is_usable(pl.col("id_number"), identity.blocked))
    if subjects is not None:
        described = entity_records.descriptions(warehouse, subjects.alias("_subject"), ["_subject"]).to_series()
        is_judged, is_described = (pl.col("primary_id").is_in(some.implode()) for some in (subjects, described))
        touched = touched.with_columns(is_primary=pl.when(is_judged).then(is_described).otherwise("is_primary"))
    resolution = regroup(warehouse, touched, identity)
    save_identifiers(warehouse, resolution)
    entity_records.move(warehouse, resolution.moves, salt)
    fields.refresh(ledger, resolution.regrouped, salt)
    return resolution
