"""Converts python-liquid's syntax tree to Rowcall's.

Only this module and `expressions` read python-liquid's tree, which is why its version is pinned. That tree is also
given Rowcall's expressions in place of its own, so that they mean the same on columns and row by row.
"""

from collections.abc import Iterable
from typing import Any

from liquid.ast import BlockNode
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions import path
from liquid.builtin.output import OutputNode
from liquid.builtin.tags import assign_tag, capture_tag, case_tag, comment_tag, doc_tag, for_tag, if_tag, liquid_tag
from liquid.builtin.tags.tablerow_tag import TablerowNode
from liquid.builtin.tags.unless_tag import UnlessNode

from rowcall.contracts.liquid import engine, syntax
from rowcall.contracts.liquid.expressions import ExpressionConverter, as_whole_row
from rowcall.contracts.liquid.fragments import TemplateText
from rowcall.contracts.liquid.operators import Keyword
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.liquid.syntax import LOOP_ENDED, PASS_ENDED, Assign, Body, Choice, Expression, Literal, Variable

_TRUE = Literal(True)


class Converter(ExpressionConverter):
    """Converts the tags of one template. `is_silent` marks a block whose white space Liquid does not print."""

    def __init__(self, source: str, options: RenderOptions) -> None:
        super().__init__(source, options)
        self.outputs: list[engine.Printed] = []
        self.loops = 0

    def body(self, nodes: Iterable[Any], is_silent: bool = False) -> Body:
        steps: Body = ()
        for converted in reversed([self.node(node, is_silent) for node in nodes]):
            if steps and _may_break(converted):
                steps = _if_else([(Variable(PASS_ENDED), ())], steps)
            steps = converted + steps
        return steps

    def block(self, block: BlockNode | None, is_silent: bool) -> Body:
        return self.body(block.nodes, is_silent or block.blank) if block else ()

    def node(self, node: Any, is_silent: bool) -> Body:
        match node:
            case ContentNode():
                node.text = TemplateText.at(node.text, self.line(node))
                return () if is_silent else (syntax.Text(str(node.text), node.text.line),)
            case OutputNode():
                output = syntax.Output(self.value(node.expression), self.site(node, str(node.expression)))
                node.expression = engine.Printed(node.token, output)
                self.outputs.append(node.expression)
                return (output,)
            case assign_tag.AssignNode():
                value = as_whole_row(self.value(node.expression))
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
        node.condition = engine.Condition(node.token, test)
        then = self.block(node.consequence, is_silent)
        arms = []
        for arm in node.alternatives:
            arms.append((self.value(arm.expression), self.block(arm.block, is_silent)))
            arm.expression = engine.Condition(arm.token, arms[-1][0])
        otherwise = self.block(node.default, is_silent)
        if isinstance(node, UnlessNode):
            return _if_else([(test, _if_else(arms, otherwise) if arms else otherwise)], then)
        return _if_else([(test, then), *arms], otherwise)

    def cases(self, node: Any, is_silent: bool) -> Body:
        subject = self.value(node.expression)
        arms: list[tuple[Expression | None, Body]] = []
        values: list[Expression] = []
        for block in node.blocks:
            if isinstance(block, BlockNode):
                arms.append((None, self.block(block, is_silent)))
                continue
            wanted = [self.expression(value) for value in block.expression.expressions]
            site = self.site(block, "when")
            tests: list[Expression] = [syntax.Comparison("==", subject, value, site) for value in wanted]
            block.expression = engine.Matches(block.token, subject, tests)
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
            return _if_else(tested, arms[-1][1] if arms and arms[-1][0] is None else ())
        # Every `when` that matches is rendered, once for each of its values that does.
        if _may_break(sum(bodies, ())):
            self.obstacle(node, "`break` or `continue` in a `case` with overlapping values")
        matched = f"% matched {node.token.start_index}"
        steps: Body = (Assign(matched, Literal(None)),)
        for test, body in arms:
            if test:
                steps += _if_else([(test, (Assign(matched, _TRUE), *body))], ())
            else:
                steps += _if_else([(Variable(matched), ())], body)
        return steps

    def loop(self, node: Any, is_silent: bool) -> Body:
        head = node.expression
        continues = getattr(head.offset, "value", None) == "continue"
        offset = self.value(head.offset) if head.offset and not continues else None
        limit = self.value(head.limit) if head.limit else None
        over = self.value(head.iterable, allows_range=True)
        self.loops += 1
        body = self.block(node.block, is_silent)
        self.loops -= 1
        otherwise = self.block(getattr(node, "default", None), is_silent)
        loop = syntax.For(str(head.identifier), over, body, otherwise, offset, limit, head.reversed)
        node.expression = engine.LoopHead(head, loop, continues)
        if continues or isinstance(node, TablerowNode):
            self.obstacle(node, "`offset: continue`" if continues else "the `tablerow` tag")
        return (loop,)


def _if_else(arms: list[tuple[Expression, Body]], otherwise: Body) -> Body:
    return (Choice((*arms, (_TRUE, otherwise))),)


def _may_break(body: Body) -> bool:
    """Whether the steps hold a `break` or `continue` of the loop around them."""
    for step in body:
        match step:
            case Assign(name) if name == PASS_ENDED:
                return True
            case Choice(arms) if any(_may_break(arm) for _, arm in arms):
                return True
            case syntax.Capture(_, inside) | syntax.For(otherwise=inside) if _may_break(inside):
                return True
    return False
