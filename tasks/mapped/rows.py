"""A block's rows on their way through one mapping, with what each stage has made of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from rowcall.contracts.columns.series import where
from rowcall.tasks.mapped.block import MappingResult
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.transform import Transformed, key_is_sound

if TYPE_CHECKING:
    from rowcall.tasks.enrich import Enriched


@dataclass
class MappedRows:
    """The rows that passed the filter. The fields from `problems` to `keys` hold one entry for each."""

    result: MappingResult
    """The counts and rejections so far, including rows that were unreadable or did not pass the filter."""
    parents: Rows
    """All the block's rows, before any `for_each`."""
    readable: Rows
    """The rows that reached the filter."""
    skipped: pl.DataFrame
    """The `place` and `reason` of each row that the filter skipped."""
    rows: Rows
    problems: Problems
    transformed: Transformed
    values: pl.DataFrame
    is_erased: pl.Series
    keys: pl.Series
    parent_keys: pl.Series | None = None
    subjects: Subjects | None = None
    businesses: pl.DataFrame | None = None
    enriched: "Enriched | None" = None

    @property
    def sound_keys(self) -> pl.Series:
        """Each row's key, or null if the template failed in a way that may have made the key wrong."""
        return where(key_is_sound(self.rows, self.transformed), self.keys)
