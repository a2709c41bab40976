"""Evaluates expressions for one row. python-liquid runs the tags and holds the variables, and calls this for values."""

import re
from typing import Any

import polars as pl
from liquid import RenderContext

from rowcall.contracts import limits
from rowcall.contracts.columns.values import CONTAINERS, Kind, kind_of
from rowcall.contracts.liquid import operators
from rowcall.contracts.liquid.filters import FILTERS
from rowcall.contracts.liquid.filters.clock import value_with_offsets
from rowcall.contracts.liquid.fragments import LiteralText
from rowcall.contracts.liquid.options import (
    NOT_ONE_VALUE,
    ROW_TEXT,
    SEED,
    UNREADABLE,
    RenderError,
    RenderOptions,
    Site,
    UnfitValueError,
)
from rowcall.contracts.liquid.syntax import (
    ANY_VARIABLE,
    Call,
    Comparison,
    Expression,
    Literal,
    Logic,
    Output,
    Range,
    Variable,
)
from rowcall.contracts.liquid.tracing import traced
from rowcall.contracts.parsing import Origin, dots

OPTIONS = "% setting"
TOO_MANY_PASSES = f"loops and ranges may take {limits.LOOP_PASSES:,} steps for one row"
UNCLEAR_DOT = f"the number {dots.UNCLEAR_ADVICE}"
# These leave a `tz_offset` placeholder whole, so it can still meet its local time.
JOINING_FILTERS = frozenset({"append", "prepend", "default"})


def evaluate(expression: Expression, context: RenderContext) -> Any:
    match expression:
        case Literal(value):
            return LiteralText(value) if isinstance(value, str) and _options(context).writes_json else value
        case Variable(name, path):
            keys = [evaluate(key, context) for key in path]
            return _lookup(context, context.resolve(str(keys.pop(0)) if name == ANY_VARIABLE else name), keys)
        case Range(first, last):
            start, stop = (whole_number(evaluate(end, context)) or 0 for end in (first, last))
            if stop - start >= limits.LOOP_PASSES:
                raise RenderError(TOO_MANY_PASSES)
            return range(start, stop + 1) if start <= stop else range(0)
        case Logic(is_and, left, right):
            decided = operators.is_true(evaluate(left, context))
            return operators.is_true(evaluate(right, context)) if decided == is_and else decided
    try:
        return _apply(expression, context, _options(context))
    except UnfitValueError as error:
        raise RenderError(expression.site.failure(str(error))) from None


def _options(context: RenderContext) -> RenderOptions:
    options = context.globals[OPTIONS]
    assert isinstance(options, RenderOptions)
    return options


def _apply(expression: Call | Comparison, context: RenderContext, options: RenderOptions) -> Any:
    if isinstance(expression, Comparison):
        sides = (value_with_offsets(options, evaluate(side, context)) for side in (expression.left, expression.right))
        return operators.compare(expression.sign, *sides)
    spec, options = FILTERS[expression.name], options.for_call(expression.site)
    values = given = [evaluate(argument, context) for argument in expression.arguments]
    keywords = {name: evaluate(argument, context) for name, argument in expression.keywords}
    if spec.takes_text:
        for value in values:
            one_value(value, expression.site, context)
    if expression.name not in JOINING_FILTERS:
        values = [value_with_offsets(options, value) for value in values]
    if (row := context.globals.get(ROW_TEXT)) is not None:
        origins = (options.operands.get((expression.site.offset, index)) for index in range(len(values)))
        values = [_with_dot_marked(*pair, str(row), options) for pair in zip(values, origins, strict=True)]
    if spec.hidden_variable:
        passes = (loop.index0 for loop in context.loops)
        suffix = expression.site.seed(options, passes) if spec.hidden_variable == SEED else ""
        values.insert(1, f"{context.resolve(spec.hidden_variable)}{suffix}")
    result = spec.call(options, values, keywords)
    if not options.writes_json:
        return result
    return traced(expression, given, result, lambda masked: spec.call(options, masked, keywords), options)


def _with_dot_marked(value: Any, origin: Origin | None, row: str, options: RenderOptions) -> Any:
    """Keeps arithmetic from taking the decimal dot of an operand, or of its items, for a thousands mark."""
    if origin and isinstance(value, list):
        return [_with_dot_marked(item, origin, row, options) for item in value]
    if not (origin and isinstance(value, str) and re.match(dots.GROUPED, value)):
        return value
    text, is_unclear = dots.marked(pl.Series([str(value)]), pl.Series([row]), options.locale, origin)
    if is_unclear.item():
        raise UnfitValueError(UNCLEAR_DOT)
    return text.item()


def printed(output: Output, context: RenderContext) -> Any:
    try:
        return one_value(evaluate(output.value, context), output.site, context)
    except RenderError:
        if _options(context).forgives(output.site):
            return UNREADABLE
        raise


def one_value(value: Any, site: Site, context: RenderContext) -> Any:
    """Return the value unchanged. Raises RenderError for an array or object that a record would get as text."""
    if kind_of(value) in CONTAINERS and _options(context).writes_data:
        raise RenderError(site.failure(NOT_ONE_VALUE))
    return value


def _lookup(context: RenderContext, value: Any, keys: list[Any]) -> Any:
    for key in keys:
        try:
            # In data, `name.first` means the key: the object's first pair would be silent nonsense.
            is_key = key == "first" and isinstance(value, dict) and _options(context).writes_data
            value = value[key] if is_key else context.get_item(value, key)
        except (LookupError, TypeError):
            return None
    return value


def whole_number(value: Any) -> int | None:
    """Convert a value to an integer, for the bound of a loop or range. Returns None if it cannot be converted."""
    if kind_of(value) not in (Kind.NUMBER, Kind.STRING):
        return None
    try:
        return max(min(int(value), 2**40), -(2**40))
    except ValueError:
        return None
