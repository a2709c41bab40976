"""python-liquid, set up to parse templates and to render the rows that the compiled path cannot."""

from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from liquid import BoundTemplate, DictLoader, Environment, RenderContext, Token
from liquid import Expression as StockExpression
from liquid.exceptions import LiquidError, LoopIterationLimitError

from rowcall.contracts import limits
from rowcall.contracts.liquid import operators, single
from rowcall.contracts.liquid.fragments import Holds, Written
from rowcall.contracts.liquid.recording import Recorder
from rowcall.contracts.liquid.setting import RenderError, Setting, TemplateError
from rowcall.contracts.liquid.syntax import Expression, For, Output

CONTINUED = "continue"


class Evaluated(StockExpression):
    """Stands in python-liquid's tree for one of Rowcall's expressions."""

    def __init__(self, token: Token, expression: Expression, wrap: Any = None) -> None:
        super().__init__(token)
        self.expression, self.wrap = expression, wrap

    def evaluate(self, context: RenderContext) -> Any:
        value = single.evaluate(self.expression, context)
        return self.wrap(value) if self.wrap else value

    def children(self) -> list[StockExpression]:
        return []


def condition(token: Token, expression: Expression) -> Evaluated:
    return Evaluated(token, expression, operators.is_true)


class Printed(Evaluated):
    """Stands in for what an output tag writes."""

    holds = Holds.DATA

    def __init__(self, token: Token, output: Output) -> None:
        super().__init__(token, output.value)
        self.output = output

    def evaluate(self, context: RenderContext) -> Written:
        site = self.output.site
        return Written.of(single.one_value(super().evaluate(context), site, context), self.holds, site.line)


class Matches(StockExpression):
    """Stands in for the tests of one `when`."""

    def __init__(self, token: Token, tests: list[Expression]) -> None:
        super().__init__(token)
        self.tests = tests

    def evaluate(self, context: RenderContext) -> list[bool]:
        return [single.evaluate(test, context) for test in self.tests]

    def children(self) -> list[StockExpression]:
        return []


class Window:
    """Stands in for a loop's head; python-liquid's own takes `limit: 0` for no limit."""

    def __init__(self, stock: Any, loop: For, continues: bool) -> None:
        self.identifier, self.iterable, self.cols = stock.identifier, stock.iterable, stock.cols
        self.loop, self.continues = loop, continues

    def evaluate(self, context: RenderContext) -> tuple[Iterator[Any], int]:
        over = single.evaluate(self.loop.over, context)
        items = over if isinstance(over, list | tuple | range) else [over] if over and isinstance(over, str) else []
        items = list(over.items()) if isinstance(over, dict) else items
        limit, offset = (self._bound(bound, context) for bound in (self.loop.limit, self.loop.offset))
        key = f"{self.identifier}-{self.iterable}"
        start = context.stopindex(key) if self.continues else offset or 0
        stop = len(items) if limit is None else min(max(start + limit, 0), len(items))
        context.stopindex(key, stop)
        items = items[max(start, 0) : stop]
        return iter(items[::-1] if self.loop.is_reversed else items), len(items)

    @staticmethod
    def _bound(bound: Expression | None, context: RenderContext) -> int | None:
        value = None if bound is None else single.evaluate(bound, context)
        if value is not None and (value := single.whole_number(value)) is None:
            raise RenderError("a loop's `limit` and `offset` must be whole numbers")
        return value


class _Context(RenderContext):
    def get_buffer(self, buf: TextIO | None = None) -> Recorder:
        return Recorder()


class _Template(BoundTemplate):
    context_class = _Context

    def make_partial_namespace(self, partial: bool, render_args: Mapping[str, object]) -> Mapping[str, object]:
        return render_args


def _nil(*_arguments: object, **_details: object) -> None:
    """Undefined is nil, as in Ruby."""


class Engine(Environment):
    """Has no way to reach files or the environment; `include` finds only the partials given here."""

    block_nesting_limit = limits.TEMPLATE_NESTING
    loop_iteration_limit = limits.LOOP_PASSES
    template_class = _Template

    def __init__(self, partials: Mapping[str, str], adopt: Any) -> None:
        super().__init__(loader=DictLoader(dict(partials)), undefined=_nil, globals={"now": None, "today": None})  # type: ignore[arg-type]
        self.adopt = adopt

    def from_string(self, source: str, *arguments: Any, **options: Any) -> BoundTemplate:
        try:
            template = super().from_string(source, *arguments, **options)
        except LiquidError as error:
            offset = error.token.start_index if error.token and error.token.source == source else -1
            raise TemplateError(str(error.message), source, offset if offset >= 0 else len(source.rstrip())) from None
        self.adopt(source, template.nodes)
        return template


def render(template: BoundTemplate, variables: Mapping[str, object], setting: Setting) -> list[str]:
    recorder = Recorder()
    context = _Context(template, globals={**template.globals, **variables, single.SETTING: setting})
    try:
        template.render_with_context(context, recorder)
    except LoopIterationLimitError:
        raise RenderError(single.TOO_MANY_PASSES) from None
    except LiquidError as error:
        raise RenderError(str(error.message)) from None
    return recorder.pieces
