"""From python-liquid's tree to Rowcall's form.

This is the only module that reads that tree, which is why python-liquid's version is pinned. As it goes it
hands the tree Rowcall's expressions in place of its own, so that both paths share one meaning for them.
"""

from collections.abc import Iterable
from typing import Any

from liquid.ast import BlockNode
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions import filtered, logical, path, primitive
from liquid.builtin.output import OutputNode
from liquid.builtin.tags import assign_tag, capture_tag, case_tag, comment_tag, doc_tag, for_tag, if_tag, liquid_tag
from liquid.builtin.tags.tablerow_tag import TablerowNode
from liquid.builtin.tags.unless_tag import UnlessNode

from rowcall.contracts.data.values import Numeral
from rowcall.contracts.errors import nearest
from rowcall.contracts.liquid import engine, syntax
from rowcall.contracts.liquid.filters import FILTERS, arrays
from rowcall.contracts.liquid.operators import Keyword
from rowcall.contracts.liquid.recording import Own
from rowcall.contracts.liquid.setting import Site, TemplateError
from rowcall.contracts.liquid.syntax import LOOP_ENDED, PASS_ENDED, Assign, Body, Choice, Expression, Literal, Variable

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
_TRUE = Literal(True)
_LONGEST_CHAIN = 200


class Converter:
    def __init__(self, source: str) -> None:
        self.source = source
        self.errors: list[TemplateError] = []
        self.obstacles: list[str] = []
        """The constructs that keep the template off the compiled path."""
        self.loops = 0

    def body(self, nodes: Iterable[Any], is_silent: bool = False) -> Body:
        steps: Body = ()
        for converted in reversed([self.node(node, is_silent) for node in nodes]):
            if steps and _interrupts(converted):
                steps = _chain([(Variable(PASS_ENDED), ())], steps)
            steps = converted + steps
        return steps

    def block(self, block: BlockNode | None, is_silent: bool) -> Body:
        return self.body(block.nodes, is_silent or block.blank) if block else ()

    def node(self, node: Any, is_silent: bool) -> Body:
        match node:
            case ContentNode():
                node.text = Own.at(node.text, self.line(node))
                return () if is_silent else (syntax.Text(str(node.text)),)
            case OutputNode():
                value = self.value(node.expression)
                node.expression = engine.output(node.token, value)
                return (syntax.Output(value),)
            case assign_tag.AssignNode():
                value = self.value(node.expression)
                node.expression = engine.Evaluated(node.token, value)
                return (Assign(str(node.name), value),)
            case capture_tag.CaptureNode():
                return (syntax.Capture(str(node.name), self.block(node.block, False)),)
            case if_tag.IfNode() | UnlessNode():
                return self.branches(node, is_silent)
            case case_tag.CaseNode():
                return self.cases(node, is_silent)
            case for_tag.ForNode() | TablerowNode():
                return self.loop(node, is_silent)
            case for_tag.BreakNode() | for_tag.ContinueNode() if self.loops:
                ends = (LOOP_ENDED, PASS_ENDED) if isinstance(node, for_tag.BreakNode) else (PASS_ENDED,)
                return tuple(Assign(name, _TRUE) for name in ends)
            case liquid_tag.LiquidNode():
                return self.block(node.block, is_silent)
            case comment_tag.CommentNode() | doc_tag.DocNode():
                return ()
        self.obstacle(node, f"the `{node.token.value}` tag")
        reads = tuple(self.expression(read) for read in getattr(node, "args", ()) if isinstance(read, path.Path))
        return (syntax.RowByRow(reads, self.block(getattr(node, "block", None), False)),)

    def branches(self, node: Any, is_silent: bool) -> Body:
        test = self.value(node.condition)
        node.condition = engine.condition(node.token, test)
        then = self.block(node.consequence, is_silent)
        arms = []
        for arm in node.alternatives:
            arms.append((self.value(arm.expression), self.block(arm.block, is_silent)))
            arm.expression = engine.condition(arm.token, arms[-1][0])
        otherwise = self.block(node.default, is_silent)
        if isinstance(node, UnlessNode):
            return _chain([(test, _chain(arms, otherwise) if arms else otherwise)], then)
        return _chain([(test, then), *arms], otherwise)

    def cases(self, node: Any, is_silent: bool) -> Body:
        subject = self.value(node.expression)
        arms: list[tuple[Expression | None, Body]] = []
        values: list[Expression] = []
        for block in node.blocks:
            if isinstance(block, BlockNode):
                arms.append((None, self.block(block, is_silent)))
                continue
            wanted = [self.expression(each) for each in block.expression.expressions]
            tests: list[Expression] = [
                syntax.Comparison("==", subject, each, self.site(block, "when")) for each in wanted
            ]
            block.expression = engine.Matches(block.token, tests)
            body = self.block(block.block, is_silent)
            arms += [(test, body) for test in tests]
            values += wanted
        tested = [(test, body) for test, body in arms if test is not None]
        bodies = tuple(body for _, body in arms)
        read = {part.name for part in syntax.walk((subject, *values)) if isinstance(part, Variable)}
        if any(isinstance(step, Assign | syntax.Capture) and step.name in read for step in syntax.walk(bodies)):
            self.obstacle(node, "a `case` that assigns what it tests")
        plain = [value.value for value in values if isinstance(value, Literal) and not isinstance(value.value, Keyword)]
        if len(set(plain)) == len(values) and all(test is not None for test, _ in arms[:-1]):
            return _chain(tested, arms[-1][1] if arms and arms[-1][0] is None else ())
        # Every `when` that matches is rendered, once for each of its values that does.
        if _interrupts(sum(bodies, ())):
            self.obstacle(node, "`break` or `continue` in a `case` with overlapping values")
        matched = f"% matched {node.token.start_index}"
        steps: Body = (Assign(matched, Literal(None)),)
        for test, body in arms:
            steps += (
                _chain([(test, (Assign(matched, _TRUE), *body))], ())
                if test
                else _chain([(Variable(matched), ())], body)
            )
        return steps

    def loop(self, node: Any, is_silent: bool) -> Body:
        head = node.expression
        continues = getattr(head.offset, "value", None) == engine.CONTINUED
        offset, limit = (
            self.value(bound) if bound else None for bound in (None if continues else head.offset, head.limit)
        )
        over = self.value(head.iterable, allows_range=True)
        self.loops += 1
        body = self.block(node.block, is_silent)
        self.loops -= 1
        otherwise = self.block(getattr(node, "default", None), is_silent)
        loop = syntax.For(str(head.identifier), over, body, otherwise, offset, limit, head.reversed)
        node.expression = engine.Window(head, loop, continues)
        if continues or isinstance(node, TablerowNode):
            self.obstacle(node, "`offset: continue`" if continues else "the `tablerow` tag")
        return (loop,)

    def value(self, stock: Any, allows_range: bool = False) -> Expression:
        """An expression whose result is kept as a value, which a range, `blank` and `empty` cannot be."""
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
        is_loop_field = (
            keys[-1:] and keys[-1] in _LOOP_FIELDS and all(key == Literal("parentloop") for key in keys[:-1])
        )
        if name.value == "forloop" and not is_loop_field:
            self.obstacle(stock, f"`{stock}`")
        return Variable(name.value, tuple(keys))

    def filtered(self, stock: Any) -> Expression:
        calls = stock.filters or []
        if len(calls) > _LONGEST_CHAIN:
            raise TemplateError(f"one tag may chain {_LONGEST_CHAIN} filters", self.source, self.offset(stock))
        result = self.value(stock.left, allows_range=not calls or calls[0].name in _TAKES_RANGES)
        for count, call in enumerate(calls, 1):
            positional = [self.value(each.value) for each in call.args if not hasattr(each, "name")]
            keywords = tuple((str(each.name), self.value(each.value)) for each in call.args if hasattr(each, "name"))
            if reason := _misuse(call.name, positional, [name for name, _ in keywords]):
                self.errors.append(TemplateError(reason, self.source, self.offset(call)))
            text = " | ".join(map(str, [stock.left, *calls[:count]]))
            result = syntax.Call(call.name, (result, *positional), keywords, self.site(call, text))
        return result

    def offset(self, stock: Any) -> int:
        return max(int(stock.token.start_index), 0)

    def line(self, stock: Any) -> int:
        return self.source.count("\n", 0, self.offset(stock)) + 1

    def site(self, stock: Any, text: str) -> Site:
        return Site(self.line(stock), self.offset(stock), text)

    def obstacle(self, stock: Any, construct: str) -> None:
        self.obstacles.append(f"{construct} (line {self.line(stock)})")


def _chain(arms: list[tuple[Expression, Body]], otherwise: Body) -> Body:
    return (Choice((*arms, (_TRUE, otherwise))),)


def _interrupts(body: Body) -> bool:
    def inner(step: syntax.Step) -> Body:
        match step:
            case Choice(arms):
                return tuple(each for _, arm in arms for each in arm)
            case syntax.Capture(_, inside) | syntax.For(otherwise=inside):
                return inside
        return ()

    return any((isinstance(step, Assign) and step.name == PASS_ENDED) or _interrupts(inner(step)) for step in body)


def _misuse(name: str, arguments: list[Expression], keywords: list[str]) -> str | None:
    if name not in FILTERS:
        close = "to_json" if name == "json" else nearest(name, FILTERS)
        return f"there is no filter `{name}`" + (f"; did you mean `{close}`?" if close else "")
    called = FILTERS[name]
    if not called.least <= len(arguments) <= called.most:
        count = str(called.most) if called.least == called.most else f"{called.least} to {called.most}"
        return f"`{name}` takes {count} argument{'' if count == '1' else 's'}, not {len(arguments)}"
    if unknown := [keyword for keyword in keywords if keyword not in called.keywords]:
        return f"`{name}` has no argument `{unknown[0]}`"
    if called.check and arguments and isinstance(arguments[0], Literal) and arguments[0].value:
        try:
            called.check(str(arguments[0].value))
        except ValueError as error:
            return f"`{name}`: {error}"
    return None
