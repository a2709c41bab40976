"""Finds the outputs that write the template's own JSON, and spells out those whose text is known before a run."""

import re
from dataclasses import replace
from functools import reduce
from operator import or_

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.filters.custom import UNREPEATABLE
from rowcall.contracts.liquid.fragments import Holds, is_punctuation
from rowcall.contracts.liquid.operators import Keyword
from rowcall.contracts.liquid.reach import TRIMS, Reach, Setter, setters_in
from rowcall.contracts.liquid.syntax import Assign, Body, Call, Capture, Choice, For, Literal, Output, Text, Variable
from rowcall.contracts.liquid.tracing import CARRIED, REMOVING, REPLACING, TIDYING

_ALWAYS = Literal(True)
_GIVEN = "% given"
_ends_a_string = re.compile(r'"\s*,\s*"').fullmatch


class Pasting:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        nodes = syntax.walk(reach.body)
        self._order = {id(node): place for place, node in enumerate(nodes)}
        self._held: dict[int, Holds] = {}
        setters = [node for node in nodes if isinstance(node, Assign | Capture | For)]
        while (held := {id(setter): self._set_by(setter) for setter in setters}) != self._held:
            self._held = held

    def holds(self, output: Output) -> Holds:
        value = output.value
        holds = self._value(value)
        if isinstance(value, Call) and value.name == "join" and value.arguments[1:]:
            between = value.arguments[1]
            if isinstance(between, Literal) and _ends_a_string(str(between.value)):
                return holds | Holds.STRING_ENDS
        setters = self.reach.setters(value) if isinstance(value, Variable) and not value.path else []
        is_capture = any(setters) and all(isinstance(each, Capture | None) for each in setters)
        texts = (part.text for part in syntax.walk(tuple(setters)) if isinstance(part, Text))
        return holds | Holds.PADDING if is_capture and any(text != text.strip() for text in texts) else holds

    def _set_by(self, setter: Assign | Capture | For) -> Holds:
        if not isinstance(setter, Capture):
            return self._value(setter.value if isinstance(setter, Assign) else setter.over)
        parts = syntax.walk(setter.body)
        texts = (Holds.of(part.text) for part in parts if isinstance(part, Text))
        outputs = (_as_text(self._value(part.value)) for part in parts if isinstance(part, Output))
        return reduce(or_, (*texts, *outputs), Holds.DATA)

    def _value(self, value: syntax.Expression) -> Holds:
        match value:
            case Literal(str(text)):
                return Holds.of(text)
            case Variable(_, path) if path[-1:] != (Literal("size"),):
                return reduce(or_, (self._held.get(id(each), Holds.DATA) for each in self.reach.setters(value)))
            case Call("to_json"):
                return Holds.JSON
            case Call("default", arguments):
                return reduce(or_, map(self._value, arguments))
            case Call(name, arguments) if name in CARRIED:
                return self._filtered(name, arguments)
        return Holds.DATA

    def _filtered(self, name: str, arguments: tuple[syntax.Expression, ...]) -> Holds:
        holds, *added = (_as_text(self._value(each)) for index, each in enumerate(arguments) if index in CARRIED[name])
        if name in ("split", "remove") and arguments[1] == Literal(","):
            return holds & ~Holds.COMMAS
        if name in REPLACING and any(added):
            # What is put into a cell leaves it a cell, but must not pass for one value among several.
            return holds | Holds.COMMAS
        return reduce(or_, added, holds)

    def spelled_out(self, output: Output) -> Body | None:
        """Steps that write exactly what the output does, with its JSON as their own text."""
        match output.value:
            case Literal(str(text)):
                return (Text(text),)
            case Call("default", (given, Literal(str(text))), ()) if self._value(given) in Holds.JSON:
                kept = Variable(_GIVEN)
                has_value = syntax.Logic(True, kept, syntax.Comparison("!=", kept, Literal(Keyword.EMPTY), output.site))
                arms = (has_value, (replace(output, value=kept),)), (_ALWAYS, (Text(text),))
                return Assign(_GIVEN, given), Choice(arms)
            case Variable(_, ()) as variable if texts := self._fixed_texts(variable):
                tests = (syntax.Comparison("==", variable, Literal(text), output.site) for text in texts)
                cases = tuple((test, (Text(text),)) for test, text in zip(tests, texts, strict=True))
                return (Choice((*cases, (_ALWAYS, ()))),)
        trimmed = _under(output.value, TRIMS)
        match self.reach.setters(trimmed) if trimmed else []:
            case [Capture() as capture] if self._can_move(capture, output):
                return (Choice(((_ALWAYS, capture.body),)),)
        return None

    def sketched(self, output: Output) -> Body | None:
        """Steps that write the same keys as the output, though perhaps not the same commas or values."""
        if (exact := self.spelled_out(output)) is not None:
            return exact
        variable = _under(output.value, TIDYING | (REMOVING - {"remove"}) | {"slice"})
        if variable is None:
            return None
        setters = [each for each in self.reach.setters(variable) if each is not None]
        # A capture that adds to itself is met once from outside, which is enough.
        bodies = [_own_body(each) for each in setters if self._order[id(each)] < self._order[id(output)]]
        if any(isinstance(each, Capture) and any(part is output for part in syntax.walk(each)) for each in setters):
            return ()
        arms = tuple((variable, body) for body in bodies if body is not None)
        return (Choice(arms),) if arms and len(arms) == len(setters) else None

    def _fixed_texts(self, variable: Variable) -> list[str]:
        """The texts of a variable that only ever holds punctuation, such as a loop's separator."""
        bodies = [_own_body(each) for each in self.reach.setters(variable) if each is not None]
        if any(body is None or not all(isinstance(step, Text) for step in body) for body in bodies):
            return []
        texts = ["".join(step.text for step in body or () if isinstance(step, Text)) for body in bodies]
        return list(dict.fromkeys(texts)) if all(map(is_punctuation, texts)) else []

    def _can_move(self, capture: Capture, output: Output) -> bool:
        """Whether the capture's body gives the same text where the output stands."""
        parts, start = syntax.walk(capture.body), self._order[id(capture)]
        read = {part.name for part in parts if isinstance(part, Variable)}
        is_repeatable = not any(
            isinstance(part, Assign | Capture)
            or (isinstance(part, Call) and part.name in UNREPEATABLE)
            or (isinstance(part, Output) and self._value(part.value) & ~Holds.JSON == Holds.COMMAS)
            for part in parts
        )
        later = {setter.name for setter in setters_in(self.reach.body) if self._order[id(setter)] >= start}
        return is_repeatable and read.isdisjoint(later) and self._loops(capture) == self._loops(output)

    def _loops(self, step: syntax.Step) -> list[int]:
        loops = (node for node in syntax.walk(self.reach.body) if isinstance(node, For))
        return [id(loop) for loop in loops if any(part is step for part in syntax.walk(loop.body))]


def _as_text(holds: Holds) -> Holds:
    return holds & ~Holds.JSON | Holds.STRUCTURE if Holds.JSON in holds else holds


def _under(value: syntax.Expression, filters: frozenset[str]) -> Variable | None:
    """The plain variable that only these filters are applied to."""
    while isinstance(value, Call) and value.name in filters:
        value = value.arguments[0]
    return value if isinstance(value, Variable) and not value.path else None


def _own_body(setter: Setter) -> Body | None:
    match setter:
        case Capture(_, body):
            return body
        case Assign(_, Literal(str(text))):
            return (Text(text),)
    return None
