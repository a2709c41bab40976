"""Replaces a `{{ }}` that prints JSON built in a variable with the template steps that built that JSON."""

import re
from dataclasses import replace
from functools import reduce
from operator import or_

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.assignments import TRIMS, Assignments, Setter, setters_in
from rowcall.contracts.liquid.filters.custom import UNREPEATABLE
from rowcall.contracts.liquid.fragments import Content, is_punctuation
from rowcall.contracts.liquid.operators import Keyword
from rowcall.contracts.liquid.syntax import Assign, Body, Call, Capture, Choice, For, Literal, Output, Text, Variable
from rowcall.contracts.liquid.tracing import CARRIED, REMOVING, REPLACING, TIDYING

_ALWAYS = Literal(True)
_GIVEN = "% given"
_ends_a_string = re.compile(r'"\s*,\s*"').fullmatch


class Inliner:
    """Tells whether each `{{ }}` of a template may print JSON structure, and gives steps that can replace the tag."""

    def __init__(self, assignments: Assignments) -> None:
        self.assignments = assignments
        nodes = syntax.walk(assignments.body)
        self._order = {id(node): place for place, node in enumerate(nodes)}
        self._contents: dict[int, Content] = {}
        setters = [node for node in nodes if isinstance(node, Assign | Capture | For)]
        while (contents := {id(setter): self._set_by(setter) for setter in setters}) != self._contents:
            self._contents = contents

    def holds(self, output: Output) -> Content:
        value = output.value
        holds = self._value(value)
        if isinstance(value, Call) and value.name == "join" and value.arguments[1:]:
            between = value.arguments[1]
            if isinstance(between, Literal) and _ends_a_string(str(between.value)):
                return holds | Content.STRING_ENDS
        setters = self.assignments.setters(value) if isinstance(value, Variable) and not value.path else []
        is_capture = any(setters) and all(isinstance(setter, Capture | None) for setter in setters)
        texts = (part.text for part in syntax.walk(tuple(setters)) if isinstance(part, Text))
        return holds | Content.PADDING if is_capture and any(text != text.strip() for text in texts) else holds

    def _set_by(self, setter: Assign | Capture | For) -> Content:
        if not isinstance(setter, Capture):
            return self._value(setter.value if isinstance(setter, Assign) else setter.over)
        parts = syntax.walk(setter.body)
        texts = (Content.of(part.text) for part in parts if isinstance(part, Text))
        outputs = (_as_text(self._value(part.value)) for part in parts if isinstance(part, Output))
        return reduce(or_, (*texts, *outputs), Content.DATA)

    def _value(self, value: syntax.Expression) -> Content:
        match value:
            case Literal(str(text)):
                return Content.of(text)
            case Variable(_, path) if path[-1:] != (Literal("size"),):
                setters = self.assignments.setters(value)
                return reduce(or_, (self._contents.get(id(setter), Content.DATA) for setter in setters))
            case Call("to_json"):
                return Content.JSON
            case Call("default", arguments):
                return reduce(or_, map(self._value, arguments))
            case Call(name, arguments) if name in CARRIED:
                return self._filtered(name, arguments)
        return Content.DATA

    def _filtered(self, name: str, arguments: tuple[syntax.Expression, ...]) -> Content:
        carried = (argument for index, argument in enumerate(arguments) if index in CARRIED[name])
        holds, *added = (_as_text(self._value(argument)) for argument in carried)
        if name in ("split", "remove") and arguments[1] == Literal(","):
            return holds & ~Content.COMMAS
        if name in REPLACING and any(added):
            # What is put into a cell leaves it a cell, but must not pass for one value among several.
            return holds | Content.COMMAS
        return reduce(or_, added, holds)

    def exact_steps(self, output: Output) -> Body | None:
        """Return steps that write exactly what a `{{ }}` does, with its JSON as template text. None if impossible."""
        match output.value:
            case Literal(str(text)):
                return (Text(text),)
            case Call("default", (given, Literal(str(text))), ()) if self._value(given) in Content.JSON:
                kept = Variable(_GIVEN)
                has_value = syntax.Logic(True, kept, syntax.Comparison("!=", kept, Literal(Keyword.EMPTY), output.site))
                arms = (has_value, (replace(output, value=kept),)), (_ALWAYS, (Text(text),))
                return Assign(_GIVEN, given), Choice(arms)
            case Variable(_, ()) as variable if texts := self._fixed_texts(variable):
                tests = (syntax.Comparison("==", variable, Literal(text), output.site) for text in texts)
                cases = tuple((test, (Text(text),)) for test, text in zip(tests, texts, strict=True))
                return (Choice((*cases, (_ALWAYS, ()))),)
        trimmed = _filtered_variable(output.value, TRIMS)
        match self.assignments.setters(trimmed) if trimmed else []:
            case [Capture() as capture] if self._can_move(capture, output):
                return (Choice(((_ALWAYS, capture.body),)),)
        return None

    def approximate_steps(self, output: Output) -> Body | None:
        """Return steps that write the same JSON keys as a `{{ }}`, or None. Their commas and values may differ."""
        if (exact := self.exact_steps(output)) is not None:
            return exact
        variable = _filtered_variable(output.value, TIDYING | (REMOVING - {"remove"}) | {"slice"})
        if variable is None:
            return None
        setters = [setter for setter in self.assignments.setters(variable) if setter is not None]
        # A capture that adds to itself is met once from outside, which is enough.
        bodies = [_body_of(setter) for setter in setters if self._order[id(setter)] < self._order[id(output)]]
        captures = tuple(setter for setter in setters if isinstance(setter, Capture))
        if any(part is output for part in syntax.walk(captures)):
            return ()
        arms = tuple((variable, body) for body in bodies if body is not None)
        return (Choice(arms),) if arms and len(arms) == len(setters) else None

    def _fixed_texts(self, variable: Variable) -> list[str]:
        """List a variable's possible texts if all are fixed punctuation, such as a loop's separator. Else empty."""
        bodies = [_body_of(setter) for setter in self.assignments.setters(variable) if setter is not None]
        if any(body is None or not all(isinstance(step, Text) for step in body) for body in bodies):
            return []
        texts = ["".join(step.text for step in body or () if isinstance(step, Text)) for body in bodies]
        return list(dict.fromkeys(texts)) if all(map(is_punctuation, texts)) else []

    def _can_move(self, capture: Capture, output: Output) -> bool:
        """Whether the capture's body would write the same text if it ran in place of the `{{ }}` that prints it."""
        parts, start = syntax.walk(capture.body), self._order[id(capture)]
        read = {part.name for part in parts if isinstance(part, Variable)}
        is_repeatable = not any(
            isinstance(part, Assign | Capture)
            or (isinstance(part, Call) and part.name in UNREPEATABLE)
            or (isinstance(part, Output) and self._value(part.value) & ~Content.JSON == Content.COMMAS)
            for part in parts
        )
        later = {setter.name for setter in setters_in(self.assignments.body) if self._order[id(setter)] >= start}
        return is_repeatable and read.isdisjoint(later) and self._loops(capture) == self._loops(output)

    def _loops(self, step: syntax.Step) -> list[int]:
        loops = (node for node in syntax.walk(self.assignments.body) if isinstance(node, For))
        return [id(loop) for loop in loops if any(part is step for part in syntax.walk(loop.body))]


def _as_text(holds: Content) -> Content:
    return holds & ~Content.JSON | Content.STRUCTURE if Content.JSON in holds else holds


def _filtered_variable(value: syntax.Expression, filters: frozenset[str]) -> Variable | None:
    """If the expression is a plain variable passed through no filters but `filters`, return the variable. Else None."""
    while isinstance(value, Call) and value.name in filters:
        value = value.arguments[0]
    return value if isinstance(value, Variable) and not value.path else None


def _body_of(setter: Setter) -> Body | None:
    match setter:
        case Capture(_, body):
            return body
        case Assign(_, Literal(str(text))):
            return (Text(text),)
    return None
