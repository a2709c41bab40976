"""Converts python-liquid's expressions to Rowcall's. Notes misused filters, and syntax that cannot run on columns."""

import re
from dataclasses import replace
from typing import Any

from liquid.builtin.expressions import filtered, logical, path, primitive

from rowcall.contracts.columns.values import Numeral, is_json, quote
from rowcall.contracts.errors import nearest
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.filters import FILTERS, arrays
from rowcall.contracts.liquid.message import MESSAGE, ROW, ROW_ALONE
from rowcall.contracts.liquid.operators import Keyword
from rowcall.contracts.liquid.options import RenderOptions, Site, TemplateError
from rowcall.contracts.liquid.syntax import Expression, Literal, Variable

_SIGNS = {
    logical.EqExpression: "==",
    logical.NeExpression: "!=",
    logical.LtExpression: "<",
    logical.LeExpression: "<=",
    logical.GtExpression: ">",
    logical.GeExpression: ">=",
    logical.ContainsExpression: "contains",
}
_LOOP_FIELDS = [Literal(name) for name in ("index", "index0", "rindex", "rindex0", "first", "last", "length")]
_TAKES_RANGES = arrays.FILTERS.keys() - {"default", "concat"} | {"sum"}
_LONGEST_CHAIN = 200
_is_container = re.compile(r"\s*(?:\[.*\]|\{.*\})\s*", re.DOTALL).fullmatch


class ExpressionConverter:
    def __init__(self, source: str, options: RenderOptions) -> None:
        self.source, self.options = source, options
        self.errors: list[TemplateError] = []
        self.obstacles: list[str] = []
        """Descriptions of the constructs that force the template to be rendered row by row, by python-liquid."""

    def value(self, stock: Any, allows_range: bool = False) -> Expression:
        """Convert an expression used as a value. `blank`, `empty` or a disallowed range is added to `obstacles`."""
        expression = self.expression(stock)
        if isinstance(expression, syntax.Range) and not allows_range:
            self.obstacle(stock, "a range outside a loop")
        if isinstance(expression, Literal) and isinstance(expression.value, Keyword):
            self.obstacle(stock, f"`{expression.value.value}` outside a comparison")
        return expression

    def expression(self, stock: Any) -> Expression:
        match stock:
            case filtered.FilteredExpression():
                return self.filtered(stock)
            case logical.BooleanExpression():
                return self.expression(stock.expression)
            case logical.LogicalAndExpression() | logical.LogicalOrExpression():
                is_and = isinstance(stock, logical.LogicalAndExpression)
                return syntax.Logic(is_and, self.value(stock.left), self.value(stock.right))
            case path.Path():
                return self.variable(stock)
            case primitive.RangeLiteral():
                return syntax.Range(self.value(stock.start), self.value(stock.stop))
            case primitive.FloatLiteral():
                whole, _, fraction = stock.token.value.partition(".")
                sign = "-" if whole.startswith("-") else ""
                return Literal(Numeral(f"{sign}{abs(int(whole))}.{fraction.rstrip('0') or '0'}"))
            case primitive.Literal():
                return Literal(stock.value)
            case primitive.Blank() | primitive.Empty():
                return Literal(Keyword(stock.token.value))
            case primitive.Nil():
                return Literal(None)
        left, right = (
            self.value(side) if isinstance(side, primitive.RangeLiteral) else self.expression(side)
            for side in (stock.left, stock.right)
        )
        return syntax.Comparison(_SIGNS[type(stock)], left, right, self.site(stock, str(stock)))

    def variable(self, stock: Any) -> Expression:
        name, *keys = (self.value(key) if isinstance(key, path.Path) else Literal(key) for key in stock.path)
        if not (isinstance(name, Literal) and isinstance(name.value, str)):
            self.obstacle(stock, "a variable named by another")
            return Variable(syntax.ANY_VARIABLE, (name, *keys))
        is_loop_field = keys and keys[-1] in _LOOP_FIELDS and all(key == Literal("parentloop") for key in keys[:-1])
        if name.value == "forloop" and not is_loop_field:
            self.obstacle(stock, f"`{stock}`")
        is_named = keys[1:] and not (isinstance(keys[1], Literal) and isinstance(keys[1].value, int))
        if name.value == MESSAGE and keys[:1] == [Literal(ROW)] and not is_named:
            keys[0] = Literal(ROW_ALONE)
        return Variable(name.value, tuple(keys))

    def filtered(self, stock: Any) -> Expression:
        calls = stock.filters or []
        if len(calls) > _LONGEST_CHAIN:
            raise TemplateError(f"one tag may chain {_LONGEST_CHAIN} filters", self.source, self.offset(stock))
        result = self.value(stock.left, allows_range=not calls or calls[0].name in _TAKES_RANGES)
        for count, call in enumerate(calls, 1):
            positional = [self.value(arg.value) for arg in call.args if not hasattr(arg, "name")]
            keywords = tuple((str(arg.name), self.value(arg.value)) for arg in call.args if hasattr(arg, "name"))
            if reason := _mistake_in_call(call.name, positional, [name for name, _ in keywords]):
                self.errors.append(TemplateError(reason, self.source, self.offset(call)))
            text = " | ".join(map(str, [stock.left, *calls[:count]]))
            result = syntax.Call(call.name, (result, *positional), keywords, self.site(call, text))
            result = _with_json_default(result) if self.options.writes_data else result
            result = _without_manual_escape(result) if self.options.writes_json else result
        return result

    def offset(self, stock: Any) -> int:
        return max(int(stock.token.start_index), 0)

    def line(self, stock: Any) -> int:
        return self.source.count("\n", 0, self.offset(stock)) + 1

    def site(self, stock: Any, text: str) -> Site:
        return Site(self.line(stock), self.offset(stock), text)

    def obstacle(self, stock: Any, construct: str) -> None:
        self.obstacles.append(f"{construct} (line {self.line(stock)})")


def as_whole_row(value: Expression) -> Expression:
    """Make `msg.row` in an `assign` mean the whole row, even in a file with a column called `row`."""
    return Variable(MESSAGE, (Literal(ROW),)) if value == Variable(MESSAGE, (Literal(ROW_ALONE),)) else value


def _with_json_default(call: syntax.Call) -> syntax.Call:
    """Make `to_json | default: "[]"`, in either order, give the value's JSON, or the default if the value is blank."""
    inner = call.arguments[0]
    if not isinstance(inner, syntax.Call) or {call.name, inner.name} != {"to_json", "default"}:
        return call
    to_json, default = (call, inner) if call.name == "to_json" else (inner, call)
    match default.arguments[1:]:
        case (Literal(str(text)) as fallback,) if _is_container(text) and is_json(text):
            written = replace(to_json, arguments=(inner.arguments[0], Literal(True)))
            return replace(default, arguments=(written, fallback))
    return call


def _without_manual_escape(call: syntax.Call) -> syntax.Call:
    """Turn a `replace` that escapes a quote or backslash into `json_escape`, so that text is not escaped twice."""
    match call.name, call.arguments:
        case "replace", (value, Literal('"' | "\\" | "\n" as old), Literal(new)) if new == quote(old)[1:-1]:
            return replace(call, name="json_escape", arguments=(value,))
    return call


def _mistake_in_call(name: str, arguments: list[Expression], keywords: list[str]) -> str | None:
    if name not in FILTERS:
        close = "to_json" if name == "json" else nearest(name, FILTERS)
        return f"there is no filter `{name}`" + (f"; did you mean `{close}`?" if close else "")
    spec = FILTERS[name]
    fewest, most = spec.min_arguments, spec.max_arguments
    if not fewest <= len(arguments) <= most:
        count = str(most) if fewest == most else f"{fewest} to {most}"
        return f"`{name}` takes {count} argument{'' if count == '1' else 's'}, not {len(arguments)}"
    if unknown := [keyword for keyword in keywords if keyword not in spec.keywords]:
        return f"`{name}` has no argument `{unknown[0]}`"
    if spec.check and arguments and isinstance(arguments[0], Literal) and arguments[0].value:
        try:
            spec.check(str(arguments[0].value))
        except ValueError as error:
            return f"`{name}`: {error}"
    return None
