"""Finds missing and stray commas, and other invalid JSON, in a template's own text, without running it."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.assignments import setters_in
from rowcall.contracts.liquid.fragments import OutputText, TemplateText
from rowcall.contracts.liquid.inlining import Inliner
from rowcall.contracts.liquid.options import RenderError, RenderOptions
from rowcall.contracts.liquid.recording import JsonAssembler
from rowcall.contracts.liquid.syntax import Body, Choice, Comma, Entry, Expression, For, Literal, Variable
from rowcall.contracts.liquid.template import Template


class JsonMistake(NamedTuple):
    reason: str
    is_sure: bool
    """False if it happens only for a kind of row that may never come, such as one with an empty array."""


class _LastWritten(Enum):
    NOTHING = auto()
    ENTRY = auto()
    COMMA = auto()
    UNKNOWN = auto()


class _State(NamedTuple):
    """What is known, at one point in an object or array, about what the template wrote last."""

    lasts: frozenset[_LastWritten]
    """What may have been written last."""
    tested: frozenset[Variable] = frozenset()
    """The variables read by the conditions that led to `lasts`. A later condition on one of them is not independent."""
    likely: frozenset[_LastWritten] = frozenset()
    """The members of `lasts` that real rows are likely to reach, such as either arm of an if/else."""

    @property
    def expected(self) -> frozenset[_LastWritten]:
        return self.lasts if len(self.lasts) == 1 else self.likely


_UNKNOWN = _State(frozenset({_LastWritten.UNKNOWN}))
_Pass = dict[Variable, bool]
_FIRST, _LAST = (Variable("forloop", (Literal(name),)) for name in ("first", "last"))


def mistakes(template: Template) -> list[JsonMistake]:
    if not template.is_structured:
        return list(_unparsed(template))
    all_mistakes: list[JsonMistake] = []
    for entry in syntax.walk(template.body):
        if isinstance(entry, Entry) and isinstance(entry.value, syntax.Container):
            all_mistakes += _CommaCheck(entry.value, entry.key).mistakes
    sure = {mistake.reason for mistake in all_mistakes if mistake.is_sure}
    return [mistake for mistake in dict.fromkeys(all_mistakes) if mistake.is_sure or mistake.reason not in sure]


def _unparsed(template: Template) -> Iterator[JsonMistake]:
    """Check a template with no branches by parsing it once, with 0 for each output."""
    inliner, pieces = Inliner(template.assignments), list[str]()
    for step in filter(lambda step: isinstance(step, syntax.Text) or syntax.writes(step), template.body):
        if isinstance(step, syntax.Text):
            pieces.append(TemplateText.at(step.text, step.line))
        elif isinstance(step, syntax.Output) and not inliner.holds(step).is_inlined(after_key=False):
            pieces.append(OutputText.of("0"))
        else:
            return
    try:
        JsonAssembler(RenderOptions()).read(pieces)
    except RenderError as error:
        yield JsonMistake(str(error), True)


class _CommaCheck:
    """Follows every branch and loop in one object or array, and notes where a comma is missing or left over."""

    def __init__(self, container: syntax.Container, key: str | None) -> None:
        self.name = f"`{key}`" if key else "an object" if container.is_object else "an array"
        self.mistakes: list[JsonMistake] = []
        self.items = {step.name for step in syntax.walk(container) if isinstance(step, For)}
        end = self._block(container.body, _State(frozenset({_LastWritten.NOTHING})), None)
        closer = "}" if container.is_object else "]"
        self._forbid(end, {_LastWritten.COMMA}, f"a comma is left before the `{closer}` that ends {self.name}")

    def _forbid(self, state: _State, wrong: set[_LastWritten], reason: str) -> None:
        if state.lasts <= wrong:
            self.mistakes.append(JsonMistake(reason, True))
        elif state.lasts & wrong:
            self.mistakes.append(JsonMistake(f"for some rows {reason}", bool(state.likely & wrong)))

    def _block(self, body: Body, state: _State, at: _Pass | None) -> _State:
        for step in body:
            match step:
                case Entry(key):
                    place = f"before `{key}`" if key else f"between the items of {self.name}"
                    self._forbid(state, {_LastWritten.ENTRY}, f"a comma is missing {place}")
                    state = _State(frozenset({_LastWritten.ENTRY}))
                case Comma():
                    reason = f"a comma in {self.name} follows no value"
                    self._forbid(state, {_LastWritten.NOTHING, _LastWritten.COMMA}, reason)
                    state = _State(frozenset({_LastWritten.COMMA}))
                case Choice() if syntax.writes(step):
                    state = self._choice(step, state, at)
                case For() if syntax.writes(step):
                    state = self._loop(step, state) if at is None else _UNKNOWN
                case syntax.RowByRow():
                    state = _UNKNOWN
        return state

    def _choice(self, choice: Choice, state: _State, at: _Pass | None) -> _State:
        (test, then), *others = choice.arms
        if test == Literal(True) or (at and test in at):
            is_taken = test == Literal(True) or (at and isinstance(test, Variable) and at[test])
            return self._block(then if is_taken else (Choice(tuple(others)),), state, at)
        read = _variables(tuple(test for test, _ in choice.arms))
        # A condition on the template's own variables, such as `forloop`, may be there to keep the commas right.
        is_own = any(
            variable.name == "forloop" or not (variable.path or variable.name in self.items) for variable in read
        )
        is_free = not is_own and read.isdisjoint(state.tested)
        starts = {_first_write(arm) for _, arm in choice.arms}
        start = state if is_free or starts in ({Entry}, {Comma}) else _UNKNOWN
        ends = [self._block(arm, start, at) for _, arm in choice.arms]
        return _joined(ends, read, likely=ends if len(ends) == 2 else [])

    def _loop(self, loop: For, state: _State) -> _State:
        read = _variables(loop.over)
        interrupts = any(setter.name == syntax.PASS_ENDED for setter in setters_in(loop))
        if loop.limit or interrupts or not read.isdisjoint(state.tested):
            return _UNKNOWN
        ends = [self._block(loop.otherwise, state, None)]
        for length in (1, 2, 3):
            end = state
            for index in range(length):
                end = self._block(loop.body, end, {_FIRST: index == 0, _LAST: index == length - 1})
                end = _State(end.lasts, state.tested)
            ends.append(end)
        return _joined(ends, read, likely=ends[1:])


def _joined(ends: list[_State], read: frozenset[Variable], likely: list[_State]) -> _State:
    """Merge the states at the ends of several branches, any of which may have been taken."""
    lasts = frozenset().union(*(end.lasts for end in ends))
    if _LastWritten.UNKNOWN in lasts:
        return _UNKNOWN
    if len(lasts) == 1:
        return _State(lasts)
    tested = read.union(*(end.tested for end in ends))
    return _State(lasts, tested, frozenset().union(*(end.expected for end in likely)))


def _first_write(body: Body) -> type | None:
    return next((type(step) for step in body if syntax.writes(step)), None)


def _variables(node: Expression | tuple[Expression, ...]) -> frozenset[Variable]:
    """The variables in an expression, each shortened to its column, so that `msg.lines.size` counts as `msg.lines`."""
    return frozenset(Variable(part.name, part.path[:1]) for part in syntax.walk(node) if isinstance(part, Variable))
