"""Expressions for whole columns."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells, booleans, integers
from rowcall.contracts.columns.coding import combinations
from rowcall.contracts.columns.column import Column, Constant, Elements, Taken, nil
from rowcall.contracts.columns.combining import assemble, choose
from rowcall.contracts.columns.series import counting, joined, placement, repeat, where
from rowcall.contracts.columns.structures import Arrays
from rowcall.contracts.columns.values import CONTAINERS, TEXTS, Kind, kind_of
from rowcall.contracts.liquid import conditions, operators, single
from rowcall.contracts.liquid.filters import FILTERS, arrays, clock
from rowcall.contracts.liquid.filters.spec import Partial
from rowcall.contracts.liquid.scope import Scope
from rowcall.contracts.liquid.setting import NOT_ONE_VALUE, SEED, Site, UnfitValueError
from rowcall.contracts.liquid.syntax import Call, Comparison, Expression, Literal, Logic, Output, Range, Variable

_MOST_COMPUTED_KEYS = 64
# Past these sizes rows go one by one, where the stated limit is applied and memory stays small.
_LONGEST_CELL = 2**20
_LARGEST_COLUMN = 2**29
_LONGEST_RANGE = 1_000


def evaluate(expression: Expression, scope: Scope) -> Column:
    match expression:
        case Literal(value):
            return Constant(value, scope.height)
        case Variable("forloop", path) if scope.passes:
            return _loop_field(scope, [str(key.value) for key in path if isinstance(key, Literal)])
        case Variable(name, path):
            column = scope.get(name)
            for key in path:
                column = _lookup(scope, column, evaluate(key, scope))
            return column
        case Range():
            return _range(expression, scope)
        case Call():
            return _call(expression, scope)
    return booleans(holds(expression, scope))


def holds(test: Expression, scope: Scope) -> pl.Series:
    if isinstance(test, Logic):
        left = holds(test.left, scope)
        open_rows = (left if test.is_and else ~left).arg_true()
        if open_rows.is_empty():
            return left
        return holds(test.right, scope.narrowed(open_rows)).gather(placement(scope.height, open_rows)).fill_null(left)
    if not isinstance(test, Comparison):
        return conditions.is_true(evaluate(test, scope))
    sides = [settled(scope, evaluate(side, scope)) for side in (test.left, test.right)]
    few = combinations(sides)
    verdict = (
        conditions.compare(test.sign, *few.columns).gather(few.codes) if few else conditions.compare(test.sign, *sides)
    )
    if not verdict.has_nulls():
        return verdict
    rest = _in_python(scope, test.site, lambda pair: operators.compare(test.sign, *pair), sides, verdict.is_null())
    return verdict.fill_null(conditions.is_true(rest))


def whole_numbers(column: Column) -> pl.Series:
    """Loop bounds, null where a value cannot be one."""
    pairs = pl.DataFrame({"kind": column.kinds, "text": column.text})
    distinct = pairs.unique()
    numbers = [single.whole_number(value) for value in Cells(distinct["text"], distinct["kind"]).to_python()]
    found = distinct.with_columns(number=pl.Series(numbers, dtype=pl.Int64))
    return pairs.join(found, on=pairs.columns, how="left", nulls_equal=True, maintain_order="left")["number"]


def settled(scope: Scope, column: Column) -> Column:
    if not (scope.setting.defers_offsets and column.holds(*TEXTS)):
        return column
    text = conditions.scalar_text(column)
    done = clock.settled(scope.setting, text)
    return column if done is text else choose(column.is_kind(*TEXTS), Cells(done, column.kinds), column)


def one_value(scope: Scope, column: Column, site: Site) -> Column:
    """Fails the rows that would put an array or object into a record as text."""
    if not (scope.setting.writes_data and column.holds(*CONTAINERS)):
        return column
    is_container = column.is_kind(*CONTAINERS)
    scope.fail(where(is_container, repeat(site.failure(NOT_ONE_VALUE), scope.height)))
    return Cells(conditions.scalar_text(column), column.kinds * ~is_container)


def printed(output: Output, scope: Scope) -> Column:
    return one_value(scope, evaluate(output.value, scope), output.site)


def within_limits(scope: Scope, column: Column) -> Column:
    if not isinstance(column, Cells):
        return column
    sizes = column.text.str.len_bytes().fill_null(0).cast(pl.Int64)
    is_huge = sizes > (_LONGEST_CELL if sizes.sum() < _LARGEST_COLUMN else _LARGEST_COLUMN // column.height // 2)
    scope.defer(is_huge)
    return choose(is_huge, nil(column.height), column)


def _call(call: Call, scope: Scope) -> Column:
    values = [evaluate(argument, scope) for argument in call.arguments]
    keywords = {name: evaluate(argument, scope) for name, argument in call.keywords}
    if keywords or FILTERS[call.name].implicit:
        return _filtered(call, scope, values, keywords)
    return per_combination(scope, values, lambda inner, columns: _filtered(call, inner, columns, {}))


def per_combination(scope: Scope, inputs: list[Column], work: Callable[[Scope, list[Column]], Column]) -> Column:
    """For work that depends on nothing but its inputs."""
    if (few := combinations(inputs)) is None:
        return work(scope, inputs)
    inner = Scope.whole(few.height, {}, scope.setting)
    result = work(inner, few.columns)
    if isinstance(result, Cells) and result.text.str.len_bytes().gt(_LARGEST_COLUMN // scope.height).any():
        return work(scope, inputs)
    for rows, messages in inner.trouble.failures:
        scope.fail(messages.gather(placement(few.height, rows).gather(few.codes)))
    for rows in inner.trouble.deferred:
        scope.defer(placement(few.height, rows).is_not_null().gather(few.codes))
    return result.take(few.codes) if isinstance(result, Constant) else Taken(result, few.codes)


def _filtered(call: Call, scope: Scope, values: list[Column], keywords: dict[str, Column]) -> Column:
    called, setting = FILTERS[call.name], scope.setting.for_call(call.site)
    if called.takes_text:
        values = [one_value(scope, value, call.site) for value in values]
    if call.name not in single.JOINING_FILTERS:
        values = [settled(scope, value) for value in values]
    if called.implicit:
        suffix = call.site.seed(setting, (each.index0 for each in scope.passes)) if called.implicit == SEED else ""
        values.insert(1, Cells(joined([scope.get(called.implicit).text, suffix], scope.height)))

    def one(row: Sequence[Any]) -> object:
        return called.call(setting, row[: len(values)], dict(zip(keywords, row[len(values) :], strict=True)))

    inputs = [*values, *keywords.values()]
    is_fixed = all(isinstance(column, Constant) for column in inputs)
    answer = None if keywords or is_fixed else called.call_on_columns(setting, values)
    if answer is None:
        answer = _in_python(scope, call.site, one, inputs)
    elif isinstance(answer, Partial):
        rest = answer.rest.fill_null(False)
        if answer.reason is not None and rest.any():
            scope.fail(where(rest, joined([call.site.failure(""), answer.reason], scope.height)))
        is_done = answer.reason is not None or not rest.any()
        answer = (
            answer.values if is_done else choose(rest, _in_python(scope, call.site, one, inputs, rest), answer.values)
        )
    return within_limits(scope, answer) if called.most or not called.columns else answer


def _in_python(
    scope: Scope,
    site: Site,
    work: Callable[[Sequence[Any]], object],
    inputs: Sequence[Column],
    mask: pl.Series | None = None,
) -> Column:
    """Call `work` once for each distinct set of inputs among the masked rows; the other rows give nil."""
    rows = counting(scope.height) if mask is None else mask.arg_true()
    varying = [column.take(rows) for column in inputs if not isinstance(column, Constant)]
    parts = [part for column in varying for part in (column.text, column.kinds)] or [repeat(0, rows.len(), pl.UInt8)]
    keys = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
    first_like = keys.with_row_index().select(pl.col("index").first().over(keys.columns)).to_series()
    distinct = (first_like == counting(rows.len())).arg_true()
    results, reasons = list[object](), list[str | None]()
    for row in zip(*(column.take(rows.gather(distinct)).to_python() for column in inputs), strict=True):
        try:
            results.append(work(row))
            reasons.append(None)
        except UnfitValueError as error:
            results.append(None)
            reasons.append(site.failure(str(error)))
    places = placement(rows.len(), distinct).gather(first_like).gather(placement(scope.height, rows))
    scope.fail(pl.Series(reasons, dtype=pl.String).gather(places))
    if mask is None and len(results) == 1 and kind_of(results[0]) not in CONTAINERS:
        return Constant(results[0], scope.height)
    return Cells.of(results).take(places)


def _loop_field(scope: Scope, path: list[str]) -> Column:
    if len(path) > len(scope.passes):
        return nil(scope.height)
    index0, lengths = scope.passes[-len(path)]
    match path[-1]:
        case "first" | "index0" | "index" as name:
            return Constant(index0 == 0 if name == "first" else index0 + (name == "index"), scope.height)
        case "last":
            return booleans(lengths == index0 + 1)
        case name:
            return integers(lengths - {"length": 0, "rindex": index0, "rindex0": index0 + 1}[name])


def _lookup(scope: Scope, column: Column, key: Column) -> Column:
    if isinstance(key, Constant):
        return _child(scope, column, key.value)
    groups = pl.DataFrame({"kind": key.kinds, "text": key.text}).with_row_index("row").partition_by("kind", "text")
    if len(groups) > _MOST_COMPUTED_KEYS:
        scope.defer()
        return nil(scope.height)
    parts = []
    for rows in (group["row"] for group in groups):
        (value,) = key.take(rows.head(1)).to_python()
        parts.append((rows, _child(scope.narrowed(rows), column.take(rows), value)))
    return assemble(scope.height, parts)


def _child(scope: Scope, column: Column, key: object) -> Column:
    if isinstance(key, int):
        elements = column.elements()
        return elements.at(int(key) if key >= 0 else elements.lengths + key) if abs(key) < 2**31 else nil(scope.height)
    if not isinstance(key, str):
        return nil(scope.height)
    if key not in ("size", "first", "last"):
        return column.member(key)
    if key == "size" or (key == "first" and not scope.setting.writes_data):
        scope.defer(column.is_kind(Kind.OBJECT) & ~column.has(key))
    if key == "size":
        return choose(
            column.is_kind(Kind.ARRAY, *TEXTS), arrays.size_columns(scope.setting, column).values, column.member(key)
        )
    elements = column.elements()
    return choose(
        column.is_kind(Kind.ARRAY), elements.at(0 if key == "first" else elements.lengths - 1), column.member(key)
    )


def _range(bounds: Range, scope: Scope) -> Column:
    first, last = (whole_numbers(evaluate(end, scope)).fill_null(0) for end in (bounds.first, bounds.last))
    lengths = (last - first + 1).clip(lower_bound=0)
    is_long = lengths > min(_LONGEST_RANGE, limits.LOOP_PASSES // scope.weight)
    scope.defer(is_long)
    runs = pl.DataFrame({"first": first, "length": lengths * ~is_long})
    # Rows with equal bounds share one run of numbers.
    distinct = runs.unique().with_columns(start=pl.col("length").cum_sum() - pl.col("length"))
    numbers = (
        distinct.select(pl.int_ranges("first", pl.col("first") + pl.col("length"))).to_series().explode().drop_nulls()
    )
    runs = runs.join(distinct, on=runs.columns, how="left", maintain_order="left")
    return Arrays(Elements(runs["start"], runs["length"], integers(numbers)))
