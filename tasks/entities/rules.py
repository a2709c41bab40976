"""Corrections: merges and splits by hand, kept as rules that later loads obey, and changes to `identity.limits`."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITY_RULES, IDENTIFIERS, LINKS
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.digests import digest
from rowcall.contracts.identifiers import is_usable
from rowcall.tasks.entities.fields import EntityWriter
from rowcall.tasks.entities.graph import MERGE, Rule
from rowcall.tasks.entities.saving import restamp_records, save_identifiers
from rowcall.tasks.resolve import regroup, with_past

_SETTINGS = "identity settings"


def follow_settings(warehouse: Warehouse, identity: Identity, salt: str) -> None:
    """After `limits` or `blocked` changed, the entities are what the new settings make of the stored links."""
    wanted, stored = digest([identity.limits, sorted(identity.blocked)]), metadata.read_all(warehouse).get(_SETTINGS)
    if wanted == stored:
        return
    with warehouse.transaction():
        if stored is not None:
            _reconsider(warehouse, warehouse.frame(sa.select(IDENTIFIERS)), identity, salt)
        metadata.write(warehouse, {_SETTINGS: wanted})


def merge_rule(warehouse: Warehouse, entities: Sequence[int], named: Sequence[int]) -> Rule:
    """Pairs the two entities' leads of each shared type, which would otherwise count as two against its limit."""
    found = warehouse.frame(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity.in_(entities)))
    leads = found.drop_nulls("lead").sort(~pl.col("number").is_in(named), "lead")
    one, other = (
        leads.filter(entity=each).unique(["uri", "id_type"], keep="first", maintain_order=True) for each in entities
    )
    pairs = one.join(other, on=["uri", "id_type"], maintain_order="left")
    if pairs.is_empty():
        return Rule(MERGE, [one["number"][0]], [other["number"][0]])
    return Rule(MERGE, pairs["number"].to_list(), pairs["number_right"].to_list())


def add_rule(
    warehouse: Warehouse, rule: Rule, entities: Sequence[int], reason: str | None, identity: Identity, salt: str
) -> None:
    with warehouse.transaction():
        members = warehouse.frame(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity.in_(entities)))
        stored = warehouse.rows(sa.select(ENTITY_RULES))
        for earlier in stored:
            if earlier["is_active"] and earlier["kind"] != rule.kind and _is_overruled(earlier, rule, members):
                warehouse.execute(
                    ENTITY_RULES.update().where(ENTITY_RULES.c.number == earlier["number"]).values(is_active=False)
                )
        sides = {"one_side": json.dumps(rule.one_side), "other_side": json.dumps(rule.other_side)}
        audit = {"reason": reason, "made_by": user_name(), "made_at": datetime.now(UTC)}
        warehouse.execute(
            ENTITY_RULES.insert().values(number=len(stored) + 1, kind=rule.kind, is_active=True, **sides, **audit)
        )
        _reconsider(warehouse, members, identity, salt)


def _is_overruled(earlier: dict[str, str], rule: Rule, members: pl.DataFrame) -> bool:
    """A merge lifts the splits that would keep its entities apart; a split lifts the merges that cross it."""
    one, other = (set(json.loads(earlier[side])) for side in ("one_side", "other_side"))
    if rule.kind == MERGE:
        return not one.isdisjoint(members["number"]) and not other.isdisjoint(members["number"])
    return all(not (one | other).isdisjoint(side) for side in rule[1:])


def _reconsider(warehouse: Warehouse, members: pl.DataFrame, identity: Identity, salt: str) -> None:
    """Regroup some identifiers, and give every shared identifier and refused link another chance."""
    shared = sa.select(IDENTIFIERS.c.number).where(IDENTIFIERS.c.is_shared)
    doubted = warehouse.frame(
        sa.select(LINKS.c.first, LINKS.c.other).where(
            LINKS.c.is_refused | LINKS.c.other.in_(shared) | LINKS.c.first.in_(shared)
        )
    )
    ends = warehouse.matching(
        sa.select(IDENTIFIERS), IDENTIFIERS.c.number, pl.concat([doubted["first"], doubted["other"]]).unique()
    )
    warehouse.execute(LINKS.update().where(LINKS.c.is_refused).values(is_refused=False))
    touched = with_past(pl.concat([members, ends]).unique("number").sort("number"))
    # A value that has been blocked since it was stored links nothing either.
    resolution = regroup(
        warehouse, touched.with_columns(is_shared=~is_usable(pl.col("id_number"), identity.blocked)), identity
    )
    save_identifiers(warehouse, resolution, salt)
    changed = restamp_records(warehouse, resolution, salt)
    EntityWriter(warehouse, resolution, salt).finish()
    metadata.mark_changed(warehouse, changed)
