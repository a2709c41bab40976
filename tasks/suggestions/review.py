"""Reads a steward's decisions from a review file, and holds them against each other and the rules in force."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import ERROR_CODE, LINE, HeaderMatch, ReadOptions
from rowcall.connectors.readers.parse import parse
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_listing
from rowcall.contracts.definitions.source import upload_source
from rowcall.contracts.errors import FileRefusedError, Problem, UsageError
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.tasks.entities.rule_sets import ENDS, group_of, in_order, kept_apart
from rowcall.tasks.suggestions.listing import DECISION, IDS

SAME, DIFFERENT = "same", "different"
_COLUMNS = [DECISION, *IDS]
_ID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_INVALID, _CONTRADICTORY = "review_invalid", "review_contradictory"
_WHICH_FILE = "Use a file that `rowcall entity suggest --out` wrote."
_MOST_LINES_NAMED = 20


class Decisions(NamedTuple):
    """What a review file asks for. The pairs are those that need a new rule."""

    same: pl.DataFrame
    different: pl.DataFrame
    already_decided: int
    undecided: int


def decisions(warehouse: Warehouse, path: Path) -> Decisions:
    """Reads a review file. Raises, naming the lines, unless all its decisions can hold together."""
    rows = _read(path)
    decided = rows.filter(pl.col(DECISION) != "")
    unclear = decided.filter(~pl.col(DECISION).is_in([SAME, DIFFERENT]))
    _refuse(path, unclear, _INVALID, "A decision must be `same`, `different` or empty.")
    pairs = _with_entities(warehouse, path, decided)
    same, different = (pairs.filter(decision=decision) for decision in (SAME, DIFFERENT))
    apart = kept_apart(warehouse)
    _check_consistent(path, same, different, apart)
    new_same = same.filter(pl.col("one") != pl.col("other")).unique(ENDS, maintain_order=True)
    new_different = different.join(apart, on=ENDS, how="anti", maintain_order="left").unique(ENDS, maintain_order=True)
    return Decisions(
        new_same.select(ENDS).with_columns(probability=pl.lit(None, pl.Float64)),
        new_different.select(ENDS),
        already_decided=decided.height - new_same.height - new_different.height,
        undecided=rows.height - decided.height,
    )


def _read(path: Path, encoding: str | None = None) -> pl.DataFrame:
    try:
        return _rows(path, encoding)
    except FileRefusedError as error:
        refusal = error.problems[0]
    if refusal.code == "encoding_unknown":
        # A spreadsheet saves in its machine's code page. The cells that are read are ASCII in all of those.
        return _read(path, "latin-1")
    # The reader's own message would advise on a source's keys.
    message = f"It cannot be read as a table ({refusal.code}). {_WHICH_FILE}"
    raise UsageError(Problem(_INVALID, message, file=str(path), line=refusal.line))


def _rows(path: Path, encoding: str | None) -> pl.DataFrame:
    """Each row's line, decision and ids, in lower case. The other columns are only for the steward to read."""

    def is_wanted(name: str) -> bool:
        return name.strip().lower() in _COLUMNS

    def score(names: Sequence[str]) -> HeaderMatch:
        return HeaderMatch(found := sum(map(is_wanted, names)), found >= len(_COLUMNS))

    if not path.is_file():
        raise UsageError.of("file_not_found", f"There is no file {path}.")
    # A spreadsheet may leave out a row's last empty cells.
    source = upload_source("review", short_rows="load", encoding=encoding)
    parts = [pl.DataFrame(schema={LINE: pl.Int64, **dict.fromkeys(_COLUMNS, pl.String)})]
    with open_rows(path, path.name, ReadOptions(source, score)) as reading:
        names = {name.strip().lower(): name for name in reading.layout.columns or () if is_wanted(name)}
        if missing := [name for name in _COLUMNS if name not in names]:
            message = f"It lacks the column `{missing[0]}`. {_WHICH_FILE}"
            raise UsageError(Problem(_INVALID, message, file=str(path)))
        for block in reading.blocks:
            parsed = parse(block, reading.layout, source, is_wanted)
            _refuse(path, parsed.origin.drop_nulls(ERROR_CODE), _INVALID, "The line cannot be read as a row.")
            cells = pl.DataFrame({name: scalar_text(parsed.row.member(names[name])) for name in _COLUMNS})
            cells = cells.select(pl.all().fill_null("").str.strip_chars().str.to_lowercase())
            parts.append(cells.select(parsed.origin[LINE].cast(pl.Int64), pl.all()))
    return pl.concat(parts).filter(pl.any_horizontal(pl.col(_COLUMNS) != ""))


def _with_entities(warehouse: Warehouse, path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the entities that the ids stand for today, and their types."""
    ids = pl.concat(rows[IDS].get_columns())
    columns = ["entity", "legal_entity_id", "legal_entity_type"]
    entities = entity_listing.with_ids(warehouse, ids.filter(ids.str.contains(_ID)), columns)
    for name, end in zip(IDS, ENDS, strict=True):
        known = entities.select(
            pl.col("id").alias(name), pl.col("entity").alias(end), pl.col("legal_entity_type").alias(f"{end}_type")
        )
        rows = rows.join(known, on=name, how="left", maintain_order="left")
    message = "No entity has one of these ids. If it was erased or taken back since, clear the decision."
    _refuse(path, rows.filter(pl.any_horizontal(pl.col(ENDS).is_null())), _INVALID, message)
    return in_order(rows)


def _check_consistent(path: Path, same: pl.DataFrame, different: pl.DataFrame, apart: pl.DataFrame) -> None:
    message = "These are one entity already. Part them with `rowcall entity undo` or `rowcall entity split`."
    _refuse(path, different.filter(pl.col("one") == pl.col("other")), _CONTRADICTORY, message)
    group, other_group = (group_of(end, same) for end in ENDS)
    merges = same.filter(pl.col("one") != pl.col("other")).with_columns(group=group)
    if (crossed := different.filter(group == other_group).with_columns(group=group)).height:
        lines = merges.filter(group=crossed["group"][0])[LINE].head(_MOST_LINES_NAMED).cast(pl.String)
        message = f"These are marked `different`, but `same` joins them on line {', '.join(lines)}."
        _refuse(path, crossed.filter(group=crossed["group"][0]), _CONTRADICTORY, message)
    if (crossed := apart.filter(group == other_group).with_columns(group=group)).height:
        rule = crossed["rule"][0]
        message = f"`same` joins entities that rule {rule} keeps apart. To lift it: rowcall entity undo {rule}"
        _refuse(path, merges.filter(group=crossed["group"][0]), _CONTRADICTORY, message)
    types = pl.col("one_type").append(pl.col("other_type")).drop_nulls().n_unique().over("group")
    _refuse(path, merges.filter(types > 1), _CONTRADICTORY, "`same` joins an individual and a business.")


def _refuse(path: Path, rows: pl.DataFrame, code: str, message: str) -> None:
    """Raises for these rows, if there are any."""
    if rows.height:
        lines = rows[LINE].head(_MOST_LINES_NAMED)
        raise UsageError(*(Problem(code, message, file=str(path), line=line) for line in lines))
