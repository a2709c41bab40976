"""The stock filters on arrays, with `default` and `size`."""

from collections.abc import Callable
from typing import Any

import polars as pl
from liquid.builtin.filters import array as stock
from liquid.filter import flatten

from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells, booleans, integers
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import counting, placement, where
from rowcall.contracts.columns.structures import Arrays, join_by_row
from rowcall.contracts.columns.values import CONTAINERS, TEXTS, Kind, to_text
from rowcall.contracts.liquid import conditions, operators
from rowcall.contracts.liquid.filters.spec import TOO_LONG, ColumnForm, Filter, Partial, fixed_text
from rowcall.contracts.liquid.setting import Setting, UnfitValueError


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return flatten(value)
    if value is None or isinstance(value, operators.Keyword):
        return []
    return [to_text(value) if isinstance(value, str) else value]


def property_of(item: Any, key: Any) -> Any:
    """Ruby's `item[key]`, which also looks for text in text."""
    if isinstance(item, dict):
        return item.get(key) if isinstance(key, str) else None
    if isinstance(item, str) and isinstance(key, str):
        return key if key in item else None
    if item is None or isinstance(item, str | list | tuple | bool):
        return None
    if isinstance(key, str):
        raise UnfitValueError("a number has no properties")
    return item == key


def _matches(value: Any, key: Any, wanted: Any) -> list[tuple[Any, bool]] | None:
    """Each item and whether it matches; None, as in Ruby, if an item is nil."""
    pairs = []
    for item in as_list(value):
        if item is None:
            return None
        found = property_of(item, key)
        pairs.append((item, operators.is_true(found) if wanted is None else operators.equal(found, wanted)))
    return pairs


def _selecting(finish: Callable[[list[tuple[Any, bool]]], Any], form: Callable[..., Column]) -> Filter:
    def single(_setting: Setting, value: Any, key: Any, wanted: Any = None) -> Any:
        pairs = [] if key is None else _matches(value, key, wanted)
        return None if pairs is None else finish(pairs)

    def columns(_setting: Setting, value: Column, key: Column, wanted: Column | None = None) -> Partial | None:
        if key.held != {Kind.STRING} or (name := fixed_text(key)) is None:
            return None
        owners, items = value.elements().spread()
        found = items.member(name)
        matches = conditions.is_true(found)
        if wanted is not None:
            wanted = wanted.take(owners)
            is_open = wanted.is_kind(Kind.NIL)
            matches = where(is_open, matches, conditions.equal(found, wanted))
        odd = odd_rows(value, owners, ~items.is_kind(Kind.OBJECT) | matches.is_null())
        return Partial(form(value, owners, items, matches.fill_null(False)), odd)

    return Filter(single, 1, 2, columns)


def odd_rows(value: Column, owners: pl.Series, is_odd_item: pl.Series) -> pl.Series:
    """The rows that are neither nil nor an array of ordinary items."""
    return ~value.is_kind(Kind.ARRAY, Kind.NIL) | placement(value.height, owners.filter(is_odd_item)).is_not_null()


def _kept(value: Column, owners: pl.Series, items: Column, keep: pl.Series) -> Column:
    return Arrays.from_rows(value.height, owners.filter(keep), items.take(keep.arg_true()))


def _first_index(value: Column, owners: pl.Series, _items: Column, keep: pl.Series) -> Column:
    lengths = value.elements().lengths
    first = _kept(value, owners, integers(counting(owners.len())), keep).elements().at(0)
    return integers(first.text.cast(pl.Int64) - (lengths.cum_sum() - lengths))


def _per_item(form: Callable[..., Column | None], *odd: Kind) -> ColumnForm:
    def columns(_setting: Setting, value: Column, *rest: Column) -> Partial | None:
        owners, items = value.elements().spread()
        result = form(value, owners, items, *rest)
        return None if result is None else Partial(result, odd_rows(value, owners, items.is_kind(Kind.ARRAY, *odd)))

    return columns


def _join(_setting: Setting, value: Any, separator: Any = " ") -> str:
    items, between = as_list(value), to_text(separator)
    if len(items) * len(between) > limits.OUTPUT_CHARACTERS:
        raise UnfitValueError(TOO_LONG)
    return between.join(map(to_text, items))


def _join_columns(value: Column, owners: pl.Series, items: Column, separator: Column | None = None) -> Column | None:
    between = fixed_text(separator) if separator else " "
    return None if between is None else Cells(join_by_row(value.height, owners, items.printed(), between))


def _map_columns(value: Column, owners: pl.Series, items: Column, key: Column) -> Column | None:
    name = fixed_text(key) if key.held == {Kind.STRING} else None
    return None if name is None else Arrays.from_rows(value.height, owners, items.member(name))


def _compact_columns(value: Column, owners: pl.Series, items: Column, *key: Column) -> Column | None:
    return None if key else _kept(value, owners, items, ~items.is_kind(Kind.NIL))


def _uniq_columns(value: Column, owners: pl.Series, items: Column, *key: Column) -> Column | None:
    pairs = pl.DataFrame({"owner": owners, "text": conditions.scalar_text(items)})
    return (
        None if key else _kept(value, owners, items, pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    )


def _sort_columns(value: Column, owners: pl.Series, items: Column, *key: Column) -> Column | None:
    pairs = pl.DataFrame({"owner": owners, "text": conditions.scalar_text(items)}).with_row_index()
    return (
        None
        if key
        else Arrays.from_rows(value.height, owners, items.take(pairs.sort("owner", "text", "index")["index"]))
    )


def _reverse_columns(value: Column, owners: pl.Series, items: Column) -> Column:
    return Arrays.from_rows(value.height, owners.reverse(), items.take(counting(items.height).reverse()))


def _first(_setting: Setting, value: Any) -> Any:
    items = value.items() if isinstance(value, dict) else value if isinstance(value, list | tuple | range) else ()
    return next(iter(items), None)


def _last(_setting: Setting, value: Any) -> Any:
    return value[-1] if isinstance(value, list | tuple | range) and value else None


def first_columns(_setting: Setting, value: Column) -> Partial:
    return Partial(value.elements().at(0), value.is_kind(Kind.OBJECT))


def last_columns(_setting: Setting, value: Column) -> Column:
    elements = value.elements()
    return elements.at(elements.lengths - 1)


def size_columns(_setting: Setting, value: Column) -> Partial:
    sizes = value.elements().lengths
    if value.holds(*TEXTS):
        sizes = where(value.is_kind(*TEXTS), conditions.scalar_text(value).str.len_chars().cast(pl.Int64), sizes)
    return Partial(integers(sizes), value.is_kind(Kind.OBJECT))


def _default(_setting: Setting, value: Any, fallback: Any = "", allow_false: Any = False) -> Any:
    is_missing = value is None or operators.is_empty(value) or isinstance(value, operators.Keyword)
    return fallback if is_missing or (value is False and allow_false is not True) else value


def _default_columns(_setting: Setting, value: Column, fallback: Column | None = None) -> Column:
    is_missing = ~conditions.is_true(value) | conditions.is_empty(value)
    return choose(is_missing, fallback or Constant("", value.height), value)


def _stock(function: Callable[..., Any], least: int, most: int, columns: ColumnForm | None = None) -> Filter:
    return Filter(lambda _setting, value, *rest: function(as_list(value), *rest), least, most, columns)


_NOT_TEXT = (Kind.NIL, Kind.BOOL, Kind.NUMBER, *CONTAINERS)

FILTERS = {
    "default": Filter(_default, 0, 1, _default_columns, frozenset({"allow_false"}), can_fail=False),
    "size": Filter(
        lambda _, value: len(value) if isinstance(value, str | list | tuple | range | dict) else 0,
        columns=size_columns,
        can_fail=False,
    ),
    "first": Filter(_first, columns=first_columns, can_fail=False),
    "last": Filter(_last, columns=last_columns, can_fail=False),
    "join": Filter(_join, 0, 1, _per_item(_join_columns), can_fail=False),
    "map": Filter(
        lambda _, value, key: [property_of(item, key) for item in as_list(value)],
        *(1, 1, _per_item(_map_columns, Kind.NUMBER, *TEXTS)),
    ),
    "where": _selecting(lambda pairs: [item for item, matches in pairs if matches], _kept),
    "reject": _selecting(
        lambda pairs: [item for item, matches in pairs if not matches],
        lambda value, owners, items, matches: _kept(value, owners, items, ~matches),
    ),
    "find": _selecting(
        lambda pairs: next((item for item, matches in pairs if matches), None),
        lambda *selection: _kept(*selection).elements().at(0),
    ),
    "find_index": _selecting(
        lambda pairs: next((index for index, (_, matches) in enumerate(pairs) if matches), None), _first_index
    ),
    "has": _selecting(
        lambda pairs: any(matches for _, matches in pairs),
        lambda *selection: booleans(_kept(*selection).elements().lengths > 0),
    ),
    "compact": _stock(stock.compact, 0, 1, _per_item(_compact_columns)),
    "uniq": _stock(stock.uniq, 0, 1, _per_item(_uniq_columns, *_NOT_TEXT)),
    "sort": _stock(stock.sort, 0, 1, _per_item(_sort_columns, *_NOT_TEXT)),
    "reverse": _stock(stock.reverse, 0, 0, _per_item(_reverse_columns)),
    "sort_natural": _stock(stock.sort_natural, 0, 1),
    "concat": _stock(stock.concat, 1, 1),
}
