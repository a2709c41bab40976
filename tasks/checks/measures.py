"""Works out the figure that one of a source's checks is about."""

from collections.abc import Iterator
from decimal import MAX_PREC, Decimal, localcontext
from itertools import product
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import profiles
from rowcall.connectors.warehouse.stores.positions import POSITION
from rowcall.contracts.definitions.check import BLANKS, ROWS, SUM, Check
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.profile import SLOT, VALUES, key_marks, mark
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.duplicates import conflicting_rows

_LINES_NAMED = 3


class Measured(NamedTuple):
    """A figure, and the start of a sentence that gives it."""

    figure: Decimal
    words: str
    total: int = 0
    """What a percentage is of."""
    field: Field | None = None
    """The field that was added up."""
    hint: str = ""
    """What may explain a failure."""

    @property
    def is_restricted(self) -> bool:
        return self.field is not None and self.field.is_restricted


def measure(check: Check, mapped: MappedFile) -> Measured:
    if check.of is None:
        return Measured(Decimal(mapped.rows), f"The file has {counted(mapped.rows, 'row')}")
    mappings = [mapping for mapping in mapped.batch.mappings if mapping.dataset.id == check.dataset]
    tallies = [mapped.tallies[mapping.id] for mapping in mappings]
    filtered = sum(tally.filter_reasons.total() for tally in tallies)
    rejected = sum(tally.rejected_by_stage.total() for tally in tallies)
    accepted = sum(tally.read for tally in tallies) - filtered - rejected
    hint = f" Of its rows, {filtered:,} were filtered and {rejected:,} rejected." if filtered or rejected else ""
    if check.measure == ROWS:
        return Measured(Decimal(accepted), f"`{check.of}` gets {counted(accepted, 'row')}", hint=hint)
    if check.measure == SUM:
        field = next(field for field in mappings[0].dataset.fields if field.name == check.field)
        units = sum(tally.profile.sums[field.name] for tally in tallies)
        figure = Decimal(f"{units}e-{field.digits[1] if field.type == 'decimal' else 0}")
        shown = "restricted" if field.is_restricted else number_text(figure)
        return Measured(figure, f"The sum of `{check.of}` is {shown}", field=field, hint=hint)
    if check.measure == BLANKS:
        blanks = sum(tally.profile.blanks[check.field] for tally in tallies)
        records = sum(tally.profile.records for tally in tallies)
        return Measured(Decimal(blanks), f"`{check.of}` is blank in {_share(blanks, records)}", records)
    conflicts = _conflicts(mapped, mappings)
    words = f"In `{check.of}`, a key comes again with other values in {_share(conflicts.height, accepted)}"
    pairs = conflicts.select("earlier_line", "_line").unique().sort("_line").head(_LINES_NAMED).rows()
    lines = ", ".join(f"{earlier} and {later}" for earlier, later in pairs)
    hint = f" See lines {lines}. If those are different records, the key needs another field." if pairs else ""
    return Measured(Decimal(conflicts.height), words, accepted, hint=hint)


def measure_parts(check: Check, closing: Batch, warehouse: Warehouse) -> Measured | None:
    """The figure of all parts of a snapshot together. None if a part was loaded without this check."""
    figures = profiles.figures_of_parts(warehouse, closing.revision, check.measure, check.of)
    if None in figures:
        return None
    with localcontext(prec=MAX_PREC):
        total = sum(map(Decimal, filter(None, figures)), Decimal(0))
    fields = (field for dataset in closing.datasets if dataset.id == check.dataset for field in dataset.fields)
    summed = next((field for field in fields if check.measure == SUM and field.name == check.field), None)
    what = f"`{check.measure}`" + (f" of `{check.of}`" if check.of else "")
    words = f"Over {counted(len(figures), 'part')}, {what} is {number_text(total)}"
    return Measured(total, words, field=summed, hint=" A part may be missing.")


def number_text(number: Decimal) -> str:
    """A number with all its digits, and no zeros at the end of its fraction."""
    text = f"{number:,f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _share(count: int, total: int) -> str:
    return f"{count:,} of {counted(total, 'row')}" + (f" ({100 * count / total:.3g}%)" if count else "")


def _conflicts(mapped: MappedFile, mappings: list[Mapping]) -> pl.DataFrame:
    """The rows that the warning `conflicting_keys` counts. Most files have no key twice, which the hashes show."""
    hashes = (slots for mapping in mappings for slots in mapped.tallies[mapping.id].profile.slots)
    slots = pl.concat([pl.Series([], dtype=pl.UInt64), *hashes])
    if slots.n_unique() == slots.len():
        return pl.DataFrame(schema=dict.fromkeys(("earlier_line", "_line"), pl.Int64))
    is_twice = pl.col("key").is_in(slots.filter(slots.is_duplicated()).unique().implode())
    rows = pl.concat((rows.filter(is_twice) for rows in _marked_rows(mapped, mappings)), how="vertical_relaxed")
    named_type = pl.when(pl.col("_digest").is_null()).then(True)
    return conflicting_rows(rows.with_columns(occurred_at=0, _subject=0, _record_type=named_type))


def _marked_rows(mapped: MappedFile, mappings: list[Mapping]) -> Iterator[pl.DataFrame]:
    """The slot, the values and the place of each accepted row, under the names that a fold's rows have."""
    batch, (slot, values) = mapped.batch, key_marks(mapped.batch.source, mappings[0])
    for records in mapped.datasets[mappings[0].dataset.id].records.pieces():
        yield records.select(pl.col("_order").alias(POSITION), "_step", "_line", key=slot, _digest=values)
    for mapping, lines in product(mappings, mapped.repeated_marks):
        if mark(SLOT, mapping) in lines:
            place = batch.order(pl.col(PLACE)).alias(POSITION), batch.step(mapping.id, pl.lit(None))
            yield lines.select(*place, _line=LINE, key=mark(SLOT, mapping), _digest=mark(VALUES, mapping))
