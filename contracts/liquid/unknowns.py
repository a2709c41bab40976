"""Rewrites a template so that it writes only what it would write whatever some unknown values turned out to be.

This tells whether a filter needed a lookup that missed. Each variable gets a twin that says whether it is unknown.
"""

from functools import reduce

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import LOOKUP
from rowcall.contracts.liquid.assignments import setters_in
from rowcall.contracts.liquid.options import Site
from rowcall.contracts.liquid.syntax import Assign, Body, Choice, Comparison, Expression, Literal, Logic, Step, Variable

_TRUE, _FALSE = Literal(True), Literal(False)


def twin(*names: str) -> str:
    """The hidden variable that is true where a variable, or one lookup such as `twin(LOOKUP, "state")`, is unknown."""
    return " ".join(("% unknown", *names))


def certain(body: Body) -> Body:
    """Steps that write something only in rows where `body` is certain to."""
    return tuple(rewritten for step in body for rewritten in _certain(step))


def _certain(step: Step) -> Body:
    match step:
        case Assign(name, value):
            return Assign(twin(name), _is_unknown(value)), step
        case Choice(arms):
            rewritten: list[tuple[Expression, Body]] = []
            for index, (test, arm) in enumerate(arms):
                rewritten.append((_test(test, if_unknown=False), certain(arm)))
                # If the arm always writes, a row that a later arm writes for has text either way.
                if not any(isinstance(inner, syntax.Text) and syntax.writes(inner) for inner in arm):
                    rewritten.append((_test(test, if_unknown=True), _forgetting(arms[index:])))
            return (Choice(tuple(rewritten)),)
    known = (Assign(twin(step.name), _FALSE), step) if isinstance(step, syntax.Capture) else (step,)
    return (Choice(((_is_unknown(step), _forgetting(step)), (_TRUE, known))),)


def _test(test: Expression, if_unknown: bool) -> Expression:
    """The test, with each part that reads an unknown value taken to be `if_unknown`."""
    if isinstance(test, Logic):
        return Logic(test.is_and, _test(test.left, if_unknown), _test(test.right, if_unknown))
    if if_unknown:
        return Logic(False, _is_unknown(test), test)
    return Logic(True, Comparison("!=", _is_unknown(test), _TRUE, Site(1, 0, "")), test)


def _is_unknown(node: object) -> Expression:
    """A test of whether anything that the node reads is unknown. What only python-liquid can run always is."""
    parts = syntax.walk(node)
    if any(isinstance(part, syntax.RowByRow) for part in parts):
        return _TRUE
    twins = dict.fromkeys(_twin_of(part) for part in parts if isinstance(part, Variable))
    tests: list[Expression] = [_FALSE, *map(Variable, twins)]
    return reduce(lambda left, right: Logic(False, left, right), tests)


def _twin_of(variable: Variable) -> str:
    match variable:
        case Variable(name, (Literal(str(key)), *_)) if name == LOOKUP:
            return twin(name, key)
    return twin(variable.name)


def _forgetting(node: object) -> Body:
    """Steps that mark as unknown each variable that the node may set."""
    return tuple(Assign(twin(name), _TRUE) for name in dict.fromkeys(setter.name for setter in setters_in(node)))
