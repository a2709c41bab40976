"""Counts the records that landed with no entity, and the rows whose MDM input had a key that means nothing."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import polars as pl

from rowcall.contracts.checks.identifiers import party_outlines, unknown_input_keys
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.mdm_input import known_keys
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks.profile import NO_ENTITY, UNKNOWN_KEY, mark
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.mapped.block import MappedRows, Tally


def subject_marks(mapped: MappedRows) -> list[pl.Series]:
    """The profile's marks for those rows. There are none if the mapping has no MDM input and no `entity` field."""
    marks, inputs = {}, [named.mdm_input for named in mapped.everyone if named.mdm_input is not None]
    if mapped.subjects and mapped.subjects.mdm_input is not None:
        marks[NO_ENTITY] = mapped.subjects.first("hash", mapped.rows.height).is_null()
    if unknown := [written.has(key) for written in inputs for key in written.keys() if key not in known_keys()]:
        marks[UNKNOWN_KEY] = reduce(or_, unknown)
    return [rows.alias(mark(kind, mapped.rows.mapping)) for kind, rows in marks.items() if rows.any()]


def unknown_key_warnings(mappings: Sequence[Mapping], tallies: dict[str, Tally]) -> Iterator[BatchWarning]:
    for mapping in mappings:
        if not (rows := tallies[mapping.id].profile.marked[UNKNOWN_KEY]):
            continue
        outlines = [mapping.mdm_input.outline] if mapping.mdm_input else []
        outlines += (outline for _, outline in party_outlines(mapping))
        # A key that the template does not spell out may be data, and so is not named.
        details = " ".join(text for outline in outlines for text in unknown_input_keys(outline))
        details = details or f"It takes {', '.join(known_keys())}."
        message = f"`{mapping.id}` wrote an unknown key in the MDM input of {counted(rows, 'row')}. {details}"
        yield BatchWarning(code="unknown_mdm_key", message=message, count=rows)
