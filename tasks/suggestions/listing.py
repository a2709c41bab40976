"""Lays suggested pairs out side by side, for the review file and for `--json`."""

from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.outputs.csv_file import write_csv
from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.warehouse.stores.entity_listing import AS_TYPED
from rowcall.tasks.entities.rule_sets import ENDS
from rowcall.tasks.suggestions.finding import Suggestions

DECISION, IDS = "decision", ["entity_1", "entity_2"]
_MOST_IDENTIFIERS = 3


def side_by_side(
    suggestions: Suggestions, pairs: pl.DataFrame, identifiers: pl.DataFrame, hidden: set[str]
) -> pl.DataFrame:
    """A row for each pair. Each field has `FIELD_1`, `FIELD_2` and `FIELD_evidence`; a `hidden` one only the last."""
    texts = AS_TYPED.sort().head(_MOST_IDENTIFIERS).str.join(" ")
    named = identifiers.group_by("legal_entity_id").agg(identifiers=texts)
    one, other = (
        pairs.select(entity=end)
        .join(suggestions.entities, on="entity", how="left", maintain_order="left")
        .join(named, on="legal_entity_id", how="left", maintain_order="left")
        for end in ENDS
    )
    columns = {"probability": pairs["probability"], "mark": pairs["mark"]}
    for field in suggestions.fields:
        if field.partition(".")[0] not in hidden:
            columns |= {f"{field}_1": one[field].cast(pl.String), f"{field}_2": other[field].cast(pl.String)}
        columns[f"{field}_evidence"] = pairs[field].cast(pl.String)
    columns |= {"identifiers_1": one["identifiers"], "identifiers_2": other["identifiers"]}
    return pl.DataFrame(columns | dict(zip(IDS, (one["legal_entity_id"], other["legal_entity_id"]), strict=True)))


def as_dicts(table: pl.DataFrame, fields: list[str]) -> list[dict[str, Any]]:
    """Each pair with its `evidence` by field, and the two `values` of each field that is not hidden."""
    return [
        {name: row[name] for name in ("probability", "mark", *IDS, "identifiers_1", "identifiers_2")}
        | {"evidence": {field: row[f"{field}_evidence"] for field in fields}}
        | {"values": {field: [row[f"{field}_1"], row[f"{field}_2"]] for field in fields if f"{field}_1" in row}}
        for row in table.iter_rows(named=True)
    ]


def write_review_file(path: Path, table: pl.DataFrame, has_restricted_values: bool) -> None:
    rows = table.select(pl.Series(DECISION, [None] * table.height, pl.String), pl.all())
    with saving(path, make_private=has_restricted_values or not path.exists()) as draft:
        write_csv(draft, rows.columns, [rows])
