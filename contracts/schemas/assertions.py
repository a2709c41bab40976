"""Tests for the JSON Schema keywords that check a single value, such as `minimum`. Each runs on a whole column.

A test gives true where the value passes, false where it fails, and null where it cannot tell. jsonschema decides
those rows, so a test need only be right about the common cases.
"""

import operator
from collections.abc import Callable
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import counting, repeat, where
from rowcall.contracts.columns.values import CONTAINERS, Kind, kind_of, to_text
from rowcall.contracts.schemas import patterns
from rowcall.contracts.schemas.formats import FORMATS
from rowcall.contracts.schemas.inspection import NAMES
from rowcall.contracts.schemas.typed import Typed

KINDS = {name: kind for kind, name in NAMES.items()} | {"number": Kind.NUMBER}
Comparison = Callable[[Any, Any], Any]
# A relative margin, well above float rounding error. Values this close to a bound are left to jsonschema.
_ROUNDING = 1e-12


class Assertion(NamedTuple):
    kind: Kind | None
    """The kind of value that it applies to, if not to all."""
    test: Callable[[Column, Any], pl.Series]


def constant(answer: bool | None, column: Column) -> pl.Series:
    return repeat(answer, column.height, pl.Boolean)


def _dtype(column: Column) -> pl.DataType:
    return column.values.dtype if isinstance(column, Typed) else pl.String()


def _is_integer(column: Column) -> pl.Series:
    is_number = column.is_kind(Kind.NUMBER)
    if _dtype(column).is_integer() or not is_number.any():
        return is_number
    return is_number & _multiple_of(column, 1)


def _type(column: Column, wanted: str | list[str]) -> pl.Series:
    names = [wanted] if isinstance(wanted, str) else wanted
    answers = (_is_integer(column) if name == "integer" else column.is_kind(KINDS[name]) for name in names)
    return reduce(operator.or_, answers)


def _enum(column: Column, allowed: list[Any]) -> pl.Series:
    answers = [column.is_kind(Kind.NIL) & (None in allowed)]
    for kind in column.held & set(map(kind_of, allowed)):
        spellings = [to_text(choice) for choice in allowed if kind_of(choice) is kind]
        is_listed = column.text.is_in(spellings)
        # `1.0` is `1`, and an object's keys come in any order, so another spelling may still be listed.
        is_sure = is_listed if kind in (Kind.STRING, Kind.BOOL) else where(is_listed, is_listed)
        answers.append(column.is_kind(kind) & (constant(None, column) if kind in CONTAINERS else is_sure))
    return reduce(operator.or_, answers)


def _bound(holds: Comparison, column: Column, bound: int | Decimal) -> pl.Series:
    if isinstance(column, Typed) and column.values.dtype.is_integer() and isinstance(bound, int) and abs(bound) < 2**63:
        return pl.Series(holds(column.values.cast(pl.Int64), bound))
    numbers = (column.values if isinstance(column, Typed) else column.text).cast(pl.Float64, strict=False)
    limit = float(Decimal(bound))
    is_clear = numbers.is_finite() & ((numbers - limit).abs() > abs(limit) * _ROUNDING + 1e-300)
    return where(is_clear, holds(numbers, limit))


def _multiple_of(column: Column, step: int | Decimal) -> pl.Series:
    if isinstance(column, Typed) and column.values.dtype.is_integer() and isinstance(step, int) and step < 2**31:
        return column.values % step == 0
    places = -Decimal(step).adjusted()
    if not 0 <= places <= 38 or step != Decimal(10) ** -places:
        return constant(None, column)
    return where(~column.text.str.contains("[eE]"), ~column.text.str.contains(rf"\.[0-9]{{{places},}}[1-9]"))


def _pattern(column: Column, pattern: str) -> pl.Series:
    if not patterns.is_shared(pattern):
        return constant(None, column)
    return where(patterns.is_read_alike(pattern, column.text), column.text.str.contains(pattern))


def _format(column: Column, name: str) -> pl.Series:
    if name not in FORMATS or _dtype(column) == {"date": pl.Date, "date-time": pl.Datetime}.get(name):
        return constant(True, column)
    return column.text.str.contains(f"^(?:{FORMATS[name]})$")


def _size(measure: Callable[[Column], pl.Series], holds: Comparison, column: Column, size: int | Decimal) -> pl.Series:
    return pl.Series(holds(measure(column).cast(pl.Int64), int(min(size, 2**62))))


def _unique_items(column: Column, is_wanted: bool) -> pl.Series:
    if not is_wanted:
        return constant(True, column)
    owners, items = column.elements().spread()
    is_repeated = pl.DataFrame({"owner": owners, "kind": items.kinds, "text": items.text}).is_duplicated()
    has_spellings = items.is_kind(*CONTAINERS) | (items.is_kind(Kind.NUMBER) & items.text.str.contains("[.eE]|^-0"))
    return where(~rows_holding(column, owners, has_spellings), ~rows_holding(column, owners, is_repeated))


def rows_holding(column: Column, owners: pl.Series, items: pl.Series) -> pl.Series:
    """A mask of the rows whose arrays hold an item marked in `items`. `owners` gives each item's row."""
    return counting(column.height).is_in(owners.filter(items).implode())


def _properties(column: Column) -> pl.Series:
    return sum((column.has(key).cast(pl.Int64) for key in column.keys()), repeat(0, column.height, pl.Int64))


def _dependent_required(column: Column, needs: dict[str, list[str]]) -> pl.Series:
    met = (~column.has(key) | column.has(other) for key, others in needs.items() for other in others)
    return reduce(operator.and_, met, constant(True, column))


_SIZES: dict[str, tuple[Kind, Callable[[Column], pl.Series]]] = {
    "Length": (Kind.STRING, lambda column: column.text.str.len_chars()),
    "Items": (Kind.ARRAY, lambda column: column.elements().lengths),
    "Properties": (Kind.OBJECT, _properties),
}
ASSERTIONS = {
    "type": Assertion(None, _type),
    "enum": Assertion(None, _enum),
    "const": Assertion(None, lambda column, value: _enum(column, [value])),
    "minimum": Assertion(Kind.NUMBER, partial(_bound, operator.ge)),
    "maximum": Assertion(Kind.NUMBER, partial(_bound, operator.le)),
    "exclusiveMinimum": Assertion(Kind.NUMBER, partial(_bound, operator.gt)),
    "exclusiveMaximum": Assertion(Kind.NUMBER, partial(_bound, operator.lt)),
    "multipleOf": Assertion(Kind.NUMBER, _multiple_of),
    "pattern": Assertion(Kind.STRING, _pattern),
    "format": Assertion(Kind.STRING, _format),
    "uniqueItems": Assertion(Kind.ARRAY, _unique_items),
    "dependentRequired": Assertion(Kind.OBJECT, _dependent_required),
    **{
        end + name: Assertion(kind, partial(_size, measure, holds))
        for name, (kind, measure) in _SIZES.items()
        for end, holds in (("min", operator.ge), ("max", operator.le))
    },
}
