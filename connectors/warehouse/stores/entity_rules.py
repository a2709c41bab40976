"""The rules that merge entities or keep them apart, whatever the links say.

A rule has two sides, each a list of identifiers' numbers. A merge pairs them off in order. Rules that were made
together share a `set_number`.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import ENTITY_RULES

MERGE, SPLIT = "merge", "split"
SIDES = ["one_side", "other_side"]
_COLUMNS = ENTITY_RULES.c


class Rules(NamedTuple):
    """Some rules, with a row for each identifier or pair that they name."""

    merges: pl.DataFrame
    """Each `rule` with a pair of identifiers, `one` and `other`."""
    splits: pl.DataFrame
    """Each `rule` with an identifier's `number` and its `side`: 0 if it left its entity, and 1 if it stayed."""

    @classmethod
    def of(cls, rules: pl.DataFrame) -> "Rules":
        merges = rules.filter(kind=MERGE).select(rule="number", one="one_side", other="other_side")
        sides = (
            rules.filter(kind=SPLIT).select(rule="number", number=name, side=pl.lit(side, pl.Int64)).explode("number")
            for side, name in enumerate(SIDES)
        )
        return cls(merges.explode("one", "other"), pl.concat(sides))


def _read(warehouse: Warehouse, *conditions: Condition) -> pl.DataFrame:
    rules = warehouse.frame(sa.select(ENTITY_RULES).where(*conditions)).sort("number")
    return rules.with_columns(pl.col(SIDES).str.json_decode(pl.List(pl.Int64)))


def _as_stored(rules: pl.DataFrame) -> pl.DataFrame:
    texts = (pl.col(name).cast(pl.List(pl.String)).list.join(",") for name in SIDES)
    return rules.with_columns(pl.format("[{}]", text).alias(name) for name, text in zip(SIDES, texts, strict=True))


def all_rules(warehouse: Warehouse) -> pl.DataFrame:
    """Every rule, in force or not, oldest first."""
    return _read(warehouse)


def in_force(warehouse: Warehouse) -> Rules:
    return Rules.of(_read(warehouse, _COLUMNS.is_active))


def _naming(rules: pl.DataFrame, numbers: pl.Series) -> pl.DataFrame:
    is_named = pl.concat_list(SIDES).list.eval(pl.element().is_in(numbers.implode())).list.any()
    return rules.filter(is_named)


def naming(warehouse: Warehouse, numbers: pl.Series) -> list[dict[str, Any]]:
    """Who made each rule that names one of these identifiers, when and why, and whether it is in force."""
    rules = _naming(all_rules(warehouse), numbers)
    return rules.select("number", "kind", "reason", "made_by", "made_at", "is_active").to_dicts()


def add(warehouse: Warehouse, rules: pl.DataFrame, reason: str | None, is_set: bool = False) -> pl.DataFrame:
    """Stores rules, given their `kind`, sides and any `probability`. Returns them with `number` and `set_number`."""
    last, set_number = metadata.LAST_RULE.read(warehouse), None
    metadata.LAST_RULE.write(warehouse, last + rules.height)
    if is_set:
        set_number = metadata.LAST_RULE_SET.read(warehouse) + 1
        metadata.LAST_RULE_SET.write(warehouse, set_number)
    rules = rules.with_columns(
        number=pl.int_range(last + 1, last + 1 + pl.len(), dtype=pl.Int32),
        set_number=pl.lit(set_number, pl.Int32),
        reason=pl.lit(reason, pl.String),
    )
    warehouse.append(ENTITY_RULES, _as_stored(rules), is_active=True, made_by=user_name(), made_at=datetime.now(UTC))
    return rules


def overrule(warehouse: Warehouse, numbers: pl.Series, by: int) -> None:
    """Takes rules out of force because a newer one contradicts them."""
    _update(warehouse, numbers, is_active=pl.lit(False), overruled_by=pl.lit(by, pl.Int32))


def reinstate(warehouse: Warehouse, numbers: pl.Series) -> None:
    """Puts overruled rules in force again."""
    _update(warehouse, numbers, is_active=pl.lit(True), overruled_by=pl.lit(None, pl.Int32))


def undo(warehouse: Warehouse, numbers: pl.Series) -> None:
    """Takes rules out of force for good."""
    audit = {"undone_by": pl.lit(user_name()), "undone_at": pl.lit(datetime.now(UTC))}
    _update(warehouse, numbers, is_active=pl.lit(False), overruled_by=pl.lit(None, pl.Int32), **audit)


def _update(warehouse: Warehouse, numbers: pl.Series, **values: pl.Expr) -> None:
    warehouse.update(ENTITY_RULES, numbers.unique().to_frame("number").with_columns(**values), ["number"])


def forget(warehouse: Warehouse, numbers: pl.Series) -> None:
    """Takes erased identifiers out of the rules. A rule that has an empty side then is deleted.

    The others lose their reason, which may name a person, and so does the rest of any set that is touched.
    """
    stored = all_rules(warehouse)
    if (rules := _naming(stored, numbers)).is_empty():
        return
    merges, splits = Rules.of(rules)
    is_kept = {name: ~pl.col(name).is_in(numbers.implode()) for name in ("one", "other", "number")}
    pairs = merges.filter(is_kept["one"], is_kept["other"]).group_by("rule").agg(one_side="one", other_side="other")
    sides = {name: pl.col("number").filter(pl.col("side") == side) for side, name in enumerate(SIDES)}
    left = pl.concat([pairs, splits.filter(is_kept["number"]).group_by("rule").agg(**sides)])
    left = left.filter(pl.col(name).list.len() > 0 for name in SIDES).rename({"rule": "number"})
    warehouse.delete(ENTITY_RULES, rules.select("number").join(left, on="number", how="anti"))
    warehouse.update(ENTITY_RULES, _as_stored(left), ["number"])
    explained = pl.concat([rules, stored.join(rules, on="set_number", how="semi")]).drop_nulls("reason")
    _update(warehouse, explained["number"], reason=pl.lit(None, pl.String))
