"""The rows that a block runs on, with their variables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import assemble
from rowcall.contracts.columns.series import counting
from rowcall.contracts.liquid.setting import Setting

# A variable that is reassigned in every pass of a loop would otherwise become a chain too deep to read.
_LONGEST_LAZY_CHAIN = 24


@dataclass
class DeliveryFailure:
    failures: list[tuple[pl.Series, pl.Series]] = field(default_factory=list)
    """Rows and their messages, in the order in which they failed."""
    deferred: list[pl.Series] = field(default_factory=list)
    """Rows whose answer python-liquid must give."""


class Pass(NamedTuple):
    index0: int
    lengths: pl.Series


@dataclass
class Scope:
    setting: Setting
    trouble: DeliveryFailure
    rows: pl.Series
    """Each row's place in the whole run."""
    slots: pl.Series
    """Each row's place in the text or container that is being written."""
    variables: dict[str, Column]
    loop_variables: dict[str, Column] = field(default_factory=dict)
    passes: tuple[Pass, ...] = ()
    weight: int = 1
    """How often the enclosing loops may run this block."""
    assigned: set[str] = field(default_factory=set)

    @classmethod
    def whole(cls, height: int, variables: Mapping[str, Column], setting: Setting) -> "Scope":
        return cls(setting, DeliveryFailure(), counting(height), counting(height), dict(variables))

    @property
    def height(self) -> int:
        return self.rows.len()

    def get(self, name: str) -> Column:
        return self.loop_variables.get(name) or self.variables.get(name) or nil(self.height)

    def assign(self, name: str, value: Column) -> None:
        self.variables[name] = value if value.nesting < _LONGEST_LAZY_CHAIN else Cells(value.text, value.kinds)
        self.assigned.add(name)

    def narrowed(self, places: pl.Series) -> "Scope":
        """A scope for some of these rows, given in ascending order."""
        if places.len() == self.height:
            return replace(
                self, variables=dict(self.variables), loop_variables=dict(self.loop_variables), assigned=set()
            )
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
        """Take over what narrowed scopes, which share no row, have assigned."""
        for name in set().union(*(part.assigned for _, part in parts)) if names is None else names:
            written = [(places, part.variables[name]) for places, part in parts if name in part.variables]
            is_covered = sum(places.len() for places, _ in written) == self.height
            before = [] if is_covered or name not in self.variables else [(counting(self.height), self.variables[name])]
            self.assign(name, assemble(self.height, before + written))

    def fail(self, messages: pl.Series) -> None:
        """Fail the rows that have a message, unless they failed before."""
        if messages.null_count() < messages.len():
            self.trouble.failures.append((self.rows.filter(messages.is_not_null()), messages.drop_nulls()))

    def defer(self, mask: pl.Series | None = None) -> None:
        if mask is None or mask.any():
            self.trouble.deferred.append(self.rows if mask is None else self.rows.filter(mask))
