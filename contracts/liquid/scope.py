"""The rows that one part of a template runs on, with their variables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import assemble
from rowcall.contracts.columns.series import counting
from rowcall.contracts.liquid.options import RenderOptions

# A variable that is reassigned in every pass of a loop would otherwise become a chain too deep to read.
_LONGEST_LAZY_CHAIN = 24


class Pass(NamedTuple):
    """One iteration of a loop: its index from 0, and each row's total number of iterations."""

    index0: int
    lengths: pl.Series


@dataclass
class Scope:
    options: RenderOptions
    rows: pl.Series
    """Each row's index among all the rows that the template is rendering."""
    slots: pl.Series
    """Each row's index among the rows of the current `Writer`, which is building one text, object or array."""
    variables: dict[str, Column]
    loop_variables: dict[str, Column] = field(default_factory=dict)
    passes: tuple[Pass, ...] = ()
    weight: int = 1
    """The most times that the enclosing loops may run this part of the template for one row."""
    assigned: set[str] = field(default_factory=set)
    failures: list[tuple[pl.Series, pl.Series]] = field(default_factory=list)
    """(Row numbers, error messages) pairs, in order of failure. Narrowed scopes share this list and `deferred`."""
    deferred: list[pl.Series] = field(default_factory=list)
    """The rows that are left to python-liquid."""

    @classmethod
    def whole(cls, height: int, variables: Mapping[str, Column], options: RenderOptions) -> "Scope":
        return cls(options, counting(height), counting(height), dict(variables))

    @property
    def height(self) -> int:
        return self.rows.len()

    def get(self, name: str) -> Column:
        return self.loop_variables.get(name) or self.variables.get(name) or nil(self.height)

    def assign(self, name: str, value: Column) -> None:
        self.variables[name] = value if value.nesting < _LONGEST_LAZY_CHAIN else Cells(value.text, value.kinds)
        self.assigned.add(name)

    def narrowed(self, places: pl.Series) -> "Scope":
        """Return a new scope with only the rows at the indexes `places`, which must be in ascending order."""
        if places.len() == self.height:
            variables, loop_variables = dict(self.variables), dict(self.loop_variables)
            return replace(self, variables=variables, loop_variables=loop_variables, assigned=set())
        return replace(
            self,
            rows=self.rows.gather(places),
            slots=self.slots.gather(places),
            variables={name: column.take(places) for name, column in self.variables.items()},
            loop_variables={name: column.take(places) for name, column in self.loop_variables.items()},
            passes=tuple(Pass(index0, lengths.gather(places)) for index0, lengths in self.passes),
            assigned=set(),
        )

    def absorb(self, parts: Sequence[tuple[pl.Series, "Scope"]], names: Iterable[str] | None = None) -> None:
        """Copy back the variables that narrowed scopes have assigned. Those scopes must share no row."""
        for name in set().union(*(part.assigned for _, part in parts)) if names is None else names:
            written = [(places, part.variables[name]) for places, part in parts if name in part.variables]
            is_covered = sum(places.len() for places, _ in written) == self.height
            before = [] if is_covered or name not in self.variables else [(counting(self.height), self.variables[name])]
            self.assign(name, assemble(self.height, before + written))

    def fail(self, messages: pl.Series) -> None:
        """Fail each row whose entry in `messages` is not null. A row that has already failed keeps its first error."""
        if messages.null_count() < messages.len():
            self.failures.append((self.rows.filter(messages.is_not_null()), messages.drop_nulls()))

    def defer(self, mask: pl.Series | None = None) -> None:
        """Mark the masked rows, or all rows if there is no mask, to be rendered again by python-liquid."""
        if mask is None or mask.any():
            self.deferred.append(self.rows if mask is None else self.rows.filter(mask))
