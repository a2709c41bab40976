"""Expressions for one row. python-liquid runs the tags and holds the variables, and asks here for values."""

from typing import Any

from liquid import RenderContext

from rowcall.contracts import limits
from rowcall.contracts.columns.values import CONTAINERS, Kind, kind_of
from rowcall.contracts.liquid import operators
from rowcall.contracts.liquid.filters import FILTERS
from rowcall.contracts.liquid.filters.clock import settled_value
from rowcall.contracts.liquid.fragments import Spelled
from rowcall.contracts.liquid.setting import NOT_ONE_VALUE, SEED, RenderError, Setting, Site, UnfitValueError
from rowcall.contracts.liquid.syntax import ANY_VARIABLE, Call, Comparison, Expression, Literal, Logic, Range, Variable
from rowcall.contracts.liquid.tracing import traced

SETTING = "% setting"
TOO_MANY_PASSES = f"loops and ranges may take {limits.LOOP_PASSES:,} steps for one row"
# These leave a waiting `tz_offset` whole, so it can still meet its local time.
JOINING_FILTERS = frozenset({"append", "prepend", "default"})


def evaluate(expression: Expression, context: RenderContext) -> Any:
    match expression:
        case Literal(value):
            return Spelled(value) if isinstance(value, str) and _setting(context).writes_json else value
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
        return _apply(expression, context, _setting(context))
    except UnfitValueError as error:
        raise RenderError(expression.site.failure(str(error))) from None


def _setting(context: RenderContext) -> Setting:
    setting = context.globals[SETTING]
    assert isinstance(setting, Setting)
    return setting


def _apply(expression: Call | Comparison, context: RenderContext, setting: Setting) -> Any:
    if isinstance(expression, Comparison):
        sides = (settled_value(setting, evaluate(side, context)) for side in (expression.left, expression.right))
        return operators.compare(expression.sign, *sides)
    called, setting = FILTERS[expression.name], setting.for_call(expression.site)
    values = given = [evaluate(argument, context) for argument in expression.arguments]
    keywords = {name: evaluate(argument, context) for name, argument in expression.keywords}
    if called.takes_text:
        for value in values:
            one_value(value, expression.site, context)
    if expression.name not in JOINING_FILTERS:
        values = [settled_value(setting, value) for value in values]
    if called.implicit:
        passes = (loop.index0 for loop in context.loops)
        suffix = expression.site.seed(setting, passes) if called.implicit == SEED else ""
        values.insert(1, f"{context.resolve(called.implicit)}{suffix}")
    result = called.call(setting, values, keywords)
    if not setting.writes_json:
        return result
    return traced(expression, given, result, lambda masked: called.call(setting, masked, keywords), setting)


def one_value(value: Any, site: Site, context: RenderContext) -> Any:
    if kind_of(value) in CONTAINERS and _setting(context).writes_data:
        raise RenderError(site.failure(NOT_ONE_VALUE))
    return value


def _lookup(context: RenderContext, value: Any, keys: list[Any]) -> Any:
    for key in keys:
        try:
            # In data, `name.first` means the key: the object's first pair would be silent nonsense.
            is_key = key == "first" and isinstance(value, dict) and _setting(context).writes_data
            value = value[key] if is_key else context.get_item(value, key)
        except (LookupError, TypeError):
            return None
    return value


def whole_number(value: Any) -> int | None:
    """A loop's bound, or None if the value cannot be one."""
    if kind_of(value) not in (Kind.NUMBER, Kind.STRING):
        return None
    try:
        return max(min(int(value), 2**40), -(2**40))
    except ValueError:
        return None
