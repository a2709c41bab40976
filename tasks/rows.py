"""Rows on their way through one mapping, and the problems that they meet."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import placement, repeat
from rowcall.contracts.liquid.analysis import LOOKUP, Path
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.mappings.lookups import Lookup
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.outcomes import STAGES
from rowcall.contracts.parsing import dots

STAGE = pl.Enum(STAGES)
_PROBLEM = pl.Schema({"row": pl.UInt32(), "stage": STAGE, **dict.fromkeys(("code", "field", "message"), pl.String())})


def miss_column(lookup: Lookup) -> str:
    """The column of `Rows.origin` with the `code` and `message` of a lookup's errors, if any row has one."""
    return f"_miss of {lookup.name}"


@dataclass(frozen=True)
class Rows:
    mapping: Mapping
    file_setting: RenderOptions
    origin: pl.DataFrame
    """Each row's `line`, `place`, `item`, `original` text and `occurred_at`, and any fault found in reading it."""
    variables: dict[str, Column]

    @cached_property
    def setting(self) -> RenderOptions:
        return self.mapping.setting(self.file_setting)

    @property
    def label(self) -> str:
        return self.mapping.id

    @property
    def height(self) -> int:
        return self.origin.height

    def texts(self, reads: Collection[Path]) -> pl.Series:
        """Each row's original, with what these paths look up. They show what the dot of a `1.234` is."""
        if self.file_setting.locale.trusts_dot or LOOKUP not in self.variables:
            return self.origin[ORIGINAL]
        found, fields = self.variables[LOOKUP], self.mapping.lookups.fields_in(reads)
        is_looked_up = bool(fields) and all(path[0] == LOOKUP for path in reads)
        own = repeat("", self.height) if is_looked_up else self.origin[ORIGINAL]
        return dots.with_found(own, [found.member(lookup.name).member(field.name) for lookup, field in fields])

    def misses(self, reads: Iterable[Path]) -> pl.Series:
        """Whether each row lacks what these paths read, because a required lookup missed or a lookup's key failed."""
        missed = repeat(False, self.height, pl.Boolean)
        for name in map(miss_column, self.mapping.lookups.behind(reads)):
            if name in self.origin:
                missed |= self.origin[name].is_not_null()
        return missed

    def where(self, mask: pl.Series) -> "Rows":
        return self if mask.all() else self.take(mask.arg_true())

    def take(self, rows: pl.Series) -> "Rows":
        variables = {name: column.take(rows) for name, column in self.variables.items()}
        return replace(self, origin=self.origin.gather(rows), variables=variables)


@dataclass
class Problems:
    """The errors that some rows have met. A row that has any is rejected."""

    height: int
    frames: list[pl.DataFrame] = field(default_factory=list)
    forgiven: list[pl.DataFrame] = field(default_factory=list)
    """The errors that only leave a field blank."""

    def add(
        self, stage: str, code: str | pl.Series, message: str | pl.Series, mask: pl.Series, field: str | None = None
    ) -> None:
        if mask.any():
            code, message = (part.filter(mask) if isinstance(part, pl.Series) else part for part in (code, message))
            self.add_rows(stage, code, message, mask.arg_true(), field)

    def add_rows(
        self, stage: str, code: str | pl.Series, message: str | pl.Series, rows: pl.Series, field: str | None = None
    ) -> None:
        if rows.len():
            details = {"stage": stage, "code": code, "field": field, "message": message}
            columns = {name: pl.lit(value) for name, value in details.items()}
            self.frames.append(rows.to_frame("row").with_columns(**columns).cast(_PROBLEM))

    def add_failures(self, stage: str, code: str, failures: pl.Series) -> None:
        self.add(stage, code, failures, failures.is_not_null())

    def forgiving(self) -> "Problems":
        """A view of `forgiven`. An error that is added to it rejects no row."""
        return Problems(self.height, self.forgiven)

    def firsts(self) -> pl.Series:
        """The `code` and `message` of each row's first error, or null."""
        firsts = self.frame().unique("row", keep="first")
        return firsts.select("code", "message").to_struct().gather(placement(self.height, firsts["row"]))

    def excuse(self, mask: pl.Series) -> None:
        """Forgets these rows' errors."""
        self.frames = [frame.filter(~mask.gather(frame["row"])) for frame in self.frames]

    def mask(self) -> pl.Series:
        return placement(self.height, self.frame()["row"]).is_not_null()

    def frame(self) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=_PROBLEM), *self.frames])

    def of_first_stage(self) -> pl.DataFrame:
        """Returns each row's errors from the first stage that it failed. Errors from later stages are only noise."""
        return self.frame().filter(pl.col("stage").to_physical() == pl.col("stage").to_physical().min().over("row"))
