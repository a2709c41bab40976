"""Liquid's standard filters on arrays, and also `default` and `size`."""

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
from rowcall.contracts.liquid.filters.spec import TOO_LONG, ColumnForm, Filter, PartialResult, fixed_text
from rowcall.contracts.liquid.options import RenderOptions, UnfitValueError


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return flatten(value)
    if value is None or isinstance(value, operators.Keyword):
        return []
    return [to_text(value) if isinstance(value, str) else value]


def property_of(item: Any, key: Any) -> Any:
    """Look up a key as Ruby's `item[key]` does. A string gives the key itself if it contains the key, else None."""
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
    """Pair each item with whether its `key` equals `wanted` (if None, is truthy). As in Ruby, a nil item gives None."""
    pairs = []
    for item in as_list(value):
        if item is None:
            return None
        actual = property_of(item, key)
        pairs.append((item, operators.is_true(actual) if wanted is None else operators.equal(actual, wanted)))
    return pairs


def _selecting(finish: Callable[[list[tuple[Any, bool]]], Any], form: Callable[..., Column]) -> Filter:
    """Make a filter like `where`. From the matches, `finish` builds one value's result, and `form` a whole column's."""

    def single(_options: RenderOptions, value: Any, key: Any, wanted: Any = None) -> Any:
        pairs = [] if key is None else _matches(value, key, wanted)
        return None if pairs is None else finish(pairs)

    def columns(_: RenderOptions, value: Column, key: Column, wanted: Column | None = None) -> PartialResult | None:
        if key.held != {Kind.STRING} or (name := fixed_text(key)) is None:
            return None
        item_rows, items = value.elements().spread()
        actual = items.member(name)
        matches = conditions.is_true(actual)
        if wanted is not None:
            wanted = wanted.take(item_rows)
            is_open = wanted.is_kind(Kind.NIL)
            matches = where(is_open, matches, conditions.equal(actual, wanted))
        odd = odd_rows(value, item_rows, ~items.is_kind(Kind.OBJECT) | matches.is_null())
        return PartialResult(form(value, item_rows, items, matches.fill_null(False)), odd)

    return Filter(single, 1, 2, columns)


def odd_rows(value: Column, item_rows: pl.Series, is_odd_item: pl.Series) -> pl.Series:
    """Mask the rows that a filter must do one by one: neither array nor nil, or with an item set in `is_odd_item`."""
    return ~value.is_kind(Kind.ARRAY, Kind.NIL) | placement(value.height, item_rows.filter(is_odd_item)).is_not_null()


def _kept(value: Column, item_rows: pl.Series, items: Column, keep: pl.Series) -> Column:
    return Arrays.from_rows(value.height, item_rows.filter(keep), items.take(keep.arg_true()))


def _first_index(value: Column, item_rows: pl.Series, _items: Column, keep: pl.Series) -> Column:
    lengths = value.elements().lengths
    first = _kept(value, item_rows, integers(counting(item_rows.len())), keep).elements().at(0)
    return integers(first.text.cast(pl.Int64) - (lengths.cum_sum() - lengths))


def _per_item(form: Callable[..., Column | None], *odd: Kind) -> ColumnForm:
    def columns(_options: RenderOptions, value: Column, *rest: Column) -> PartialResult | None:
        item_rows, items = value.elements().spread()
        result = form(value, item_rows, items, *rest)
        if result is None:
            return None
        return PartialResult(result, odd_rows(value, item_rows, items.is_kind(Kind.ARRAY, *odd)))

    return columns


def _join(_options: RenderOptions, value: Any, separator: Any = " ") -> str:
    items, between = as_list(value), to_text(separator)
    if len(items) * len(between) > limits.OUTPUT_CHARACTERS:
        raise UnfitValueError(TOO_LONG)
    return between.join(map(to_text, items))


def _join_columns(value: Column, item_rows: pl.Series, items: Column, separator: Column | None = None) -> Column | None:
    between = fixed_text(separator) if separator else " "
    return None if between is None else Cells(join_by_row(value.height, item_rows, items.printed(), between))


def _map(_options: RenderOptions, value: Any, key: Any) -> list[Any]:
    return [property_of(item, key) for item in as_list(value)]


def _map_columns(value: Column, item_rows: pl.Series, items: Column, key: Column) -> Column | None:
    name = fixed_text(key) if key.held == {Kind.STRING} else None
    return None if name is None else Arrays.from_rows(value.height, item_rows, items.member(name))


def _compact_columns(value: Column, item_rows: pl.Series, items: Column, *key: Column) -> Column | None:
    return None if key else _kept(value, item_rows, items, ~items.is_kind(Kind.NIL))


def _uniq_columns(value: Column, item_rows: pl.Series, items: Column, *key: Column) -> Column | None:
    pairs = pl.DataFrame({"owner": item_rows, "text": conditions.scalar_text(items)})
    is_first = pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return None if key else _kept(value, item_rows, items, is_first)


def _sort_columns(value: Column, item_rows: pl.Series, items: Column, *key: Column) -> Column | None:
    pairs = pl.DataFrame({"owner": item_rows, "text": conditions.scalar_text(items)}).with_row_index()
    order = pairs.sort("owner", "text", "index")["index"]
    return None if key else Arrays.from_rows(value.height, item_rows, items.take(order))


def _reverse_columns(value: Column, item_rows: pl.Series, items: Column) -> Column:
    return Arrays.from_rows(value.height, item_rows.reverse(), items.take(counting(items.height).reverse()))


def _first(_options: RenderOptions, value: Any) -> Any:
    items = value.items() if isinstance(value, dict) else value
    return next(iter(items), None) if isinstance(value, dict | list | tuple | range) else None


def _last(_options: RenderOptions, value: Any) -> Any:
    return value[-1] if isinstance(value, list | tuple | range) and value else None


def _first_columns(_options: RenderOptions, value: Column) -> PartialResult:
    return PartialResult(value.elements().at(0), value.is_kind(Kind.OBJECT))


def _last_columns(_options: RenderOptions, value: Column) -> Column:
    elements = value.elements()
    return elements.at(elements.lengths - 1)


def _size(_options: RenderOptions, value: Any) -> int:
    return len(value) if isinstance(value, str | list | tuple | range | dict) else 0


def size_columns(_options: RenderOptions, value: Column) -> PartialResult:
    sizes = value.elements().lengths
    if value.holds(*TEXTS):
        sizes = where(value.is_kind(*TEXTS), conditions.scalar_text(value).str.len_chars().cast(pl.Int64), sizes)
    return PartialResult(integers(sizes), value.is_kind(Kind.OBJECT))


def _default(_options: RenderOptions, value: Any, fallback: Any = "", allow_false: Any = False) -> Any:
    is_missing = value is None or operators.is_empty(value) or isinstance(value, operators.Keyword)
    return fallback if is_missing or (value is False and allow_false is not True) else value


def _default_columns(_options: RenderOptions, value: Column, fallback: Column | None = None) -> Column:
    is_missing = ~conditions.is_true(value) | conditions.is_empty(value)
    return choose(is_missing, fallback or Constant("", value.height), value)


def _stock(
    function: Callable[..., Any], min_arguments: int, max_arguments: int, columns: ColumnForm | None = None
) -> Filter:
    return Filter(lambda _options, value, *rest: function(as_list(value), *rest), min_arguments, max_arguments, columns)


_NOT_TEXT = (Kind.NIL, Kind.BOOL, Kind.NUMBER, *CONTAINERS)

FILTERS = {
    "default": Filter(_default, 0, 1, _default_columns, frozenset({"allow_false"}), can_fail=False),
    "size": Filter(_size, columns=size_columns, can_fail=False),
    "first": Filter(_first, columns=_first_columns, can_fail=False),
    "last": Filter(_last, columns=_last_columns, can_fail=False),
    "join": Filter(_join, 0, 1, _per_item(_join_columns), can_fail=False),
    "map": Filter(_map, 1, 1, _per_item(_map_columns, Kind.NUMBER, *TEXTS)),
    "where": _selecting(lambda pairs: [item for item, matches in pairs if matches], _kept),
    "reject": _selecting(
        lambda pairs: [item for item, matches in pairs if not matches],
        lambda value, item_rows, items, matches: _kept(value, item_rows, items, ~matches),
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
