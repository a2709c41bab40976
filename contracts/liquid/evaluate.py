"""Evaluates expressions for whole columns of rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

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
from rowcall.contracts.liquid.filters.spec import PartialResult
from rowcall.contracts.liquid.options import NOT_ONE_VALUE, ROW_TEXT, SEED, UNREADABLE, Site, UnfitValueError
from rowcall.contracts.liquid.scope import Scope
from rowcall.contracts.liquid.syntax import Call, Comparison, Expression, Literal, Logic, Output, Range, Variable
from rowcall.contracts.parsing import dots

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
    return booleans(truth_of(expression, scope))


def truth_of(test: Expression, scope: Scope) -> pl.Series:
    """A mask of the rows in which a test is true."""
    if isinstance(test, Logic):
        left = truth_of(test.left, scope)
        open_rows = (left if test.is_and else ~left).arg_true()
        if open_rows.is_empty():
            return left
        right = truth_of(test.right, scope.narrowed(open_rows))
        return right.gather(placement(scope.height, open_rows)).fill_null(left)
    if not isinstance(test, Comparison):
        return conditions.is_true(evaluate(test, scope))
    sides = [with_offsets(scope, evaluate(side, scope)) for side in (test.left, test.right)]
    coded = combinations(sides)
    verdict = conditions.compare(test.sign, *(coded.columns if coded else sides))
    verdict = verdict.gather(coded.codes) if coded else verdict
    if not verdict.has_nulls():
        return verdict
    rest = _in_python(scope, test.site, partial(operators.compare, test.sign), sides, verdict.is_null())
    return verdict.fill_null(conditions.is_true(rest))


def whole_numbers(column: Column) -> pl.Series:
    """Convert values to integers, for the bounds of a loop or range. A value that cannot be converted gives null."""
    pairs = pl.DataFrame({"kind": column.kinds, "text": column.text})
    distinct = pairs.unique()
    numbers = [single.whole_number(value) for value in Cells(distinct["text"], distinct["kind"]).to_python()]
    numbered = distinct.with_columns(number=pl.Series(numbers, dtype=pl.Int64))
    return pairs.join(numbered, on=pairs.columns, how="left", nulls_equal=True, maintain_order="left")["number"]


def with_offsets(scope: Scope, column: Column) -> Column:
    """The column with each `tz_offset` placeholder replaced by its offset."""
    if not (scope.options.defers_offsets and column.holds(*TEXTS)):
        return column
    text = conditions.scalar_text(column)
    filled = clock.with_offsets(scope.options, text)
    return column if filled is text else choose(column.is_kind(*TEXTS), Cells(filled, column.kinds), column)


def one_value(scope: Scope, column: Column, site: Site) -> Column:
    """If `writes_data`, replace arrays and objects with nil and fail their rows, so no record gets one as text."""
    if not (scope.options.writes_data and column.holds(*CONTAINERS)):
        return column
    is_container = column.is_kind(*CONTAINERS)
    scope.fail(where(is_container, repeat(site.failure(NOT_ONE_VALUE), scope.height)))
    return Cells(conditions.scalar_text(column), column.kinds * ~is_container)


def printed(output: Output, scope: Scope) -> Column:
    inner = replace(scope, failures=[]) if scope.options.forgives(output.site) else scope
    value = one_value(inner, evaluate(output.value, inner), output.site)
    if inner is scope or not inner.failures:
        return value
    failed = pl.concat(rows for rows, _ in inner.failures)
    return choose(scope.rows.is_in(failed.implode()), Constant(UNREADABLE, scope.height), value)


def within_limits(scope: Scope, column: Column) -> Column:
    """Replace very long texts with nil, and leave their rows to be rendered by python-liquid."""
    if not isinstance(column, Cells):
        return column
    sizes = column.text.str.len_bytes().fill_null(0).cast(pl.Int64)
    is_huge = sizes > (_LONGEST_CELL if sizes.sum() < _LARGEST_COLUMN else _LARGEST_COLUMN // column.height // 2)
    scope.defer(is_huge)
    return choose(is_huge, nil(column.height), column)


def _call(call: Call, scope: Scope) -> Column:
    values = [evaluate(argument, scope) for argument in call.arguments]
    keywords = {name: evaluate(argument, scope) for name, argument in call.keywords}
    if ROW_TEXT in scope.variables:
        values = [_with_dots_marked(scope, call.site, index, column) for index, column in enumerate(values)]
    if keywords or FILTERS[call.name].hidden_variable:
        return _filtered(call, scope, values, keywords)
    return per_combination(scope, values, lambda inner, columns: _filtered(call, inner, columns, {}))


def _with_dots_marked(scope: Scope, site: Site, index: int, values: Column) -> Column:
    """Keeps arithmetic from taking an operand's decimal dot for a thousands mark."""
    if (origin := scope.options.operands.get((site.offset, index))) is None or not values.holds(*TEXTS, Kind.ARRAY):
        return values
    if values.holds(Kind.ARRAY):
        scope.defer(values.is_kind(Kind.ARRAY) & values.text.str.contains(r'[0-9]\.[0-9]{3}[^0-9",:]*"'))
    text = where(values.is_kind(*TEXTS), conditions.scalar_text(values))
    marked, is_unclear = dots.marked(text, scope.get(ROW_TEXT).text, scope.options.locale, origin)
    scope.fail(where(is_unclear, repeat(site.failure(single.UNCLEAR_DOT), scope.height)))
    is_marked = marked.ne_missing(text)
    return choose(is_marked, Cells(marked), values) if is_marked.any() else values


def per_combination(scope: Scope, inputs: list[Column], work: Callable[[Scope, list[Column]], Column]) -> Column:
    """Return `work(scope, inputs)`, run on just the combinations of values if few. `work` may read only `inputs`."""
    if (coded := combinations(inputs)) is None:
        return work(scope, inputs)
    inner = Scope.whole(coded.height, {}, scope.options)
    result = work(inner, coded.columns)
    if isinstance(result, Cells) and result.text.str.len_bytes().gt(_LARGEST_COLUMN // scope.height).any():
        return work(scope, inputs)
    for rows, messages in inner.failures:
        scope.fail(messages.gather(placement(coded.height, rows).gather(coded.codes)))
    for rows in inner.deferred:
        scope.defer(placement(coded.height, rows).is_not_null().gather(coded.codes))
    return result.take(coded.codes) if isinstance(result, Constant) else Taken(result, coded.codes)


def _filtered(call: Call, scope: Scope, values: list[Column], keywords: dict[str, Column]) -> Column:
    spec, options = FILTERS[call.name], scope.options.for_call(call.site)
    if spec.takes_text:
        values = [one_value(scope, value, call.site) for value in values]
    if call.name not in single.JOINING_FILTERS:
        values = [with_offsets(scope, value) for value in values]
    if spec.hidden_variable:
        suffix = call.site.seed(options, (loop.index0 for loop in scope.passes)) if spec.hidden_variable == SEED else ""
        values.insert(1, Cells(joined([scope.get(spec.hidden_variable).text, suffix], scope.height)))

    def for_one_row(*row: object) -> object:
        return spec.call(options, row[: len(values)], dict(zip(keywords, row[len(values) :], strict=True)))

    inputs = [*values, *keywords.values()]
    is_fixed = all(isinstance(column, Constant) for column in inputs)
    answer = None if keywords or is_fixed else spec.call_on_columns(options, values)
    if answer is None:
        answer = _in_python(scope, call.site, for_one_row, inputs)
    elif isinstance(answer, PartialResult):
        rest, reason, answer = answer.rest.fill_null(False), answer.reason, answer.values
        if reason is None and rest.any():
            answer = choose(rest, _in_python(scope, call.site, for_one_row, inputs, rest), answer)
        elif reason is not None and rest.any():
            scope.fail(where(rest, joined([call.site.failure(""), reason], scope.height)))
    return within_limits(scope, answer) if spec.max_arguments or not spec.columns else answer


def _in_python(
    scope: Scope, site: Site, work: Callable[..., object], inputs: Sequence[Column], mask: pl.Series | None = None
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
            results.append(work(*row))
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
            return Constant({"first": index0 == 0, "index0": index0, "index": index0 + 1}[name], scope.height)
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
    if key == "size" or (key == "first" and not scope.options.writes_data):
        scope.defer(column.is_kind(Kind.OBJECT) & ~column.has(key))
    if key == "size":
        sizes = arrays.size_columns(scope.options, column).values
        return choose(column.is_kind(Kind.ARRAY, *TEXTS), sizes, column.member(key))
    elements = column.elements()
    item = elements.at(0 if key == "first" else elements.lengths - 1)
    return choose(column.is_kind(Kind.ARRAY), item, column.member(key))


def _range(bounds: Range, scope: Scope) -> Column:
    first, last = (whole_numbers(evaluate(end, scope)).fill_null(0) for end in (bounds.first, bounds.last))
    lengths = (last - first + 1).clip(lower_bound=0)
    is_long = lengths > min(_LONGEST_RANGE, limits.LOOP_PASSES // scope.weight)
    scope.defer(is_long)
    runs = pl.DataFrame({"first": first, "length": lengths * ~is_long})
    # Rows with equal bounds share one run of numbers.
    distinct = runs.unique().with_columns(start=pl.col("length").cum_sum() - pl.col("length"))
    numbers = distinct.select(pl.int_ranges("first", pl.col("first") + pl.col("length"))).to_series()
    runs = runs.join(distinct, on=runs.columns, how="left", maintain_order="left")
    return Arrays(Elements(runs["start"], runs["length"], integers(numbers.explode().drop_nulls())))
