"""Counts the records that landed with no entity, and the rows whose MDM input had a key that means nothing."""

from collections.abc import Iterator, Sequence

import polars as pl

from rowcall.contracts.checks.identifiers import unknown_input_keys
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.mdm_input import known_keys
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks.profile import NO_ENTITY, UNKNOWN_KEY, mark
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.mapped.block import Tally
from rowcall.tasks.mdm import Subjects


def subject_marks(mapping: Mapping, subjects: Subjects | None) -> list[pl.Series]:
    """The profile's marks for those rows. There are none if the mapping has no MDM input."""
    if subjects is None or (written := subjects.mdm_input) is None:
        return []
    marks = {NO_ENTITY: subjects.first("hash", written.height).is_null()}
    if unknown := [written.has(key) for key in written.keys() if key not in known_keys()]:
        marks[UNKNOWN_KEY] = pl.select(pl.any_horizontal(unknown)).to_series()
    return [rows.alias(mark(kind, mapping)) for kind, rows in marks.items() if rows.any()]


def unknown_key_warnings(mappings: Sequence[Mapping], tallies: dict[str, Tally]) -> Iterator[BatchWarning]:
    for mapping in mappings:
        if not (mapping.mdm_input and (rows := tallies[mapping.id].profile.marked[UNKNOWN_KEY])):
            continue
        # A key that the template does not spell out may be data, and so is not named.
        details = " ".join(unknown_input_keys(mapping.mdm_input.outline)) or f"It takes {', '.join(known_keys())}."
        message = f"`{mapping.id}` wrote an unknown key in the MDM input of {counted(rows, 'row')}. {details}"
        yield BatchWarning(code="unknown_mdm_key", message=message, count=rows)
