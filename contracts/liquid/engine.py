"""python-liquid, set up to parse templates and to render the rows that the compiled path cannot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from liquid import BoundTemplate, DictLoader, Environment, RenderContext, Token
from liquid import Expression as StockExpression
from liquid.exceptions import LiquidError, LoopIterationLimitError

from rowcall.contracts import limits
from rowcall.contracts.liquid import operators, single
from rowcall.contracts.liquid.fragments import Content, OutputText
from rowcall.contracts.liquid.options import RenderError, RenderOptions, TemplateError
from rowcall.contracts.liquid.recording import Recorder
from rowcall.contracts.liquid.syntax import Expression, For, Output


class Evaluated(StockExpression):
    """A node of python-liquid's tree that evaluates one of Rowcall's expressions."""

    def __init__(self, token: Token, expression: Expression) -> None:
        super().__init__(token)
        self.expression = expression

    def evaluate(self, context: RenderContext) -> Any:
        return single.evaluate(self.expression, context)

    def children(self) -> list[StockExpression]:
        return []


class Condition(Evaluated):
    def evaluate(self, context: RenderContext) -> bool:
        return operators.is_true(single.evaluate(self.expression, context))


class Printed(Evaluated):
    """The expression in a `{{ }}`. Its text is marked as data, so that it is not mistaken for JSON structure."""

    holds = Content.DATA

    def __init__(self, token: Token, output: Output) -> None:
        super().__init__(token, output.value)
        self.output = output

    def evaluate(self, context: RenderContext) -> OutputText:
        return OutputText.of(single.printed(self.output, context), self.holds, self.output.site.line)


class Matches(Evaluated):
    """The tests of one `when` tag. Gives a boolean for each of its values: whether it equals the `case` value."""

    def __init__(self, token: Token, subject: Expression, tests: list[Expression]) -> None:
        super().__init__(token, subject)
        self.tests = tests

    def evaluate(self, context: RenderContext) -> list[bool]:
        return [single.evaluate(test, context) for test in self.tests]


class LoopHead:
    """Picks a loop's items by `limit` and `offset`. python-liquid's own version reads `limit: 0` as no limit."""

    def __init__(self, stock: Any, loop: For, continues: bool) -> None:
        self.identifier, self.iterable, self.cols = stock.identifier, stock.iterable, stock.cols
        self.loop, self.continues = loop, continues

    def evaluate(self, context: RenderContext) -> tuple[Iterator[Any], int]:
        over = single.evaluate(self.loop.over, context)
        items: Sequence[Any] = [over] if over and isinstance(over, str) else []
        if isinstance(over, list | tuple | range | dict):
            items = list(over.items()) if isinstance(over, dict) else over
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
    """The value of an undefined variable: nil, as in Ruby."""


class Engine(Environment):
    """A python-liquid environment with Rowcall's limits and no access to files. `include` finds only `partials`."""

    block_nesting_limit = limits.TEMPLATE_NESTING
    loop_iteration_limit = limits.LOOP_PASSES
    template_class = _Template

    def __init__(self, partials: Mapping[str, str], on_parsed: Callable[[str, list[Any]], None]) -> None:
        super().__init__(loader=DictLoader(dict(partials)), undefined=_nil, globals={"now": None, "today": None})  # type: ignore[arg-type]
        self.on_parsed = on_parsed

    def from_string(self, source: str, *arguments: Any, **keywords: Any) -> BoundTemplate:
        try:
            template = super().from_string(source, *arguments, **keywords)
        except LiquidError as error:
            offset = error.token.start_index if error.token and error.token.source == source else -1
            raise TemplateError(str(error.message), source, offset if offset >= 0 else len(source.rstrip())) from None
        self.on_parsed(source, template.nodes)
        return template


def render(template: BoundTemplate, variables: Mapping[str, object], options: RenderOptions) -> list[str]:
    """Render one row, and give its output in pieces, each of which is template text or data."""
    recorder = Recorder()
    context = _Context(template, globals={**template.globals, **variables, single.OPTIONS: options})
    try:
        template.render_with_context(context, recorder)
    except LoopIterationLimitError:
        raise RenderError(single.TOO_MANY_PASSES) from None
    except LiquidError as error:
        raise RenderError(str(error.message)) from None
    return recorder.pieces
