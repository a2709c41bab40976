"""Finds the JSON structure in a template's text, so that each field is computed without building JSON."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from rowcall.contracts import limits
from rowcall.contracts.data.values import load_json
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.recording import BARE_WORD, STRING_BODY, STRUCTURE, is_json_literal
from rowcall.contracts.liquid.syntax import Body, Choice, Entry, For, Output, Step, Text

_WHITE = " \t\r\n"


class ShapelessError(Exception):
    """The structure depends on the row in a way that only parsing each row's text can follow."""


def shaped(body: Body) -> Body:
    """The template with its text and outputs replaced by entries and commas."""
    result = _Reader(body, 0).items(is_object=False)
    fragments = _fragment_names(body)
    for bare in syntax.walk(result):
        if isinstance(bare, syntax.Bare) and _mentions(bare, fragments):
            raise ShapelessError("a `capture` that holds JSON structure")
    return result


def _fail(construct: str) -> NoReturn:
    raise ShapelessError(construct)


class _Reader:
    def __init__(self, body: Body, depth: int) -> None:
        self.pending, self.depth = list(reversed(body)), depth
        if depth > limits.JSON_DEPTH:
            _fail("deeply nested JSON")

    def items(self, is_object: bool, closer: str | None = None, key: str | None = None) -> Body:
        """Read to the closer, or to the end of an arm. A `key` has been read and awaits its value."""
        steps: list[Step] = []
        while (step := self._next()) is not None:
            start = step.text[0] if isinstance(step, Text) else ""
            if not syntax.writes(step):
                steps.append(_silenced(step))
            elif isinstance(step, Choice):
                arms = ((test, _Reader(arm, self.depth).items(is_object, key=key)) for test, arm in step.arms)
                steps.append(Choice(tuple(arms)))
                key = None
            elif isinstance(step, For) and key is None:
                body, otherwise = (_Reader(part, self.depth).items(is_object) for part in (step.body, step.otherwise))
                steps.append(replace(step, body=body, otherwise=otherwise))
            elif isinstance(step, Text) and key is None and start in (",", closer):
                self._push(step.text[1:])
                if start == closer:
                    return tuple(steps)
                steps.append(syntax.Comma())
            elif is_object and key is None:
                key = self._key(step)
            else:
                steps.append(Entry(key, self._value(step)))
                key = None
        if closer:
            _fail("a bracket that is not closed in the block that opens it")
        return (*steps, syntax.RowByRow()) if key is not None else tuple(steps)

    def _next(self) -> Step | None:
        while self.pending:
            step = self.pending.pop()
            if not isinstance(step, Text):
                return step
            if text := step.text.lstrip(_WHITE):
                return Text(text)
        return None

    def _push(self, text: str) -> None:
        if text:
            self.pending.append(Text(text))

    def _key(self, step: Step) -> str:
        name = self._value(step) if isinstance(step, Text) and step.text[0] == '"' else None
        colon = self._next()
        if not (isinstance(name, syntax.Literal) and isinstance(colon, Text) and colon.text[0] == ":"):
            _fail("an object key that is not plain quoted text")
        self._push(colon.text[1:])
        return str(name.value)

    def _value(self, step: Step) -> syntax.Shape:
        if not isinstance(step, Text) or step.text[0] not in '"{[':
            self.pending.append(step)
            return self._bare()
        self._push(step.text[1:])
        if step.text[0] == '"':
            return self._quoted()
        inner = _Reader((), self.depth + 1)
        inner.pending = self.pending
        is_object = step.text[0] == "{"
        return syntax.Container(is_object, inner.items(is_object, "}" if is_object else "]"))

    def _quoted(self) -> syntax.Shape:
        steps: list[Step] = []
        while self.pending:
            step = self.pending.pop()
            inside = STRING_BODY.match(step.text) if isinstance(step, Text) else None
            if inside and inside.string[inside.end() :].startswith('"'):
                self._push(inside.string[inside.end() + 1 :])
                if not steps:
                    return syntax.Literal(_unescaped(inside[0]))
                return syntax.Quoted((*steps, Text(_unescaped(inside[0]))))
            steps.append(_in_string(step))
        _fail("a string that is not closed in the block that opens it")

    def _bare(self) -> syntax.Shape:
        steps: list[Step] = []
        while self.pending:
            step = self.pending[-1]
            if isinstance(step, Output):
                steps.append(self.pending.pop())
            elif isinstance(step, Text) and (word := BARE_WORD.match(step.text)):
                self.pending.pop()
                self._push(step.text[word.end() :])
                steps.append(Text(word[0]))
            else:
                break
        if any(isinstance(step, Output) for step in steps):
            return syntax.Bare(tuple(steps))
        word_text = "".join(step.text for step in steps if isinstance(step, Text))
        if not is_json_literal(word_text):
            _fail("text that is not JSON where it stands")
        return syntax.Literal(load_json(word_text))


def _unescaped(text: str) -> str:
    try:
        unescaped: str = json.loads(f'"{text}"', strict=False)
        return unescaped.encode().decode()
    except ValueError:
        _fail("a quote or backslash that is not JSON where it stands")


def _each_text(step: Step, change: Callable[[str], str]) -> Step:
    def changed(body: Body) -> Body:
        return tuple(_each_text(inner, change) for inner in body)

    match step:
        case Text(text):
            return Text(change(text))
        case Choice(arms):
            return Choice(tuple((test, changed(arm)) for test, arm in arms))
        case For():
            return replace(step, body=changed(step.body), otherwise=changed(step.otherwise))
    return step


def _in_string(step: Step) -> Step:
    return _each_text(step, _unescaped)


def _silenced(step: Step) -> Step:
    return _each_text(step, lambda _: "")


def _mentions(node: syntax.Node, names: set[str]) -> bool:
    return any(isinstance(part, syntax.Variable) and part.name in names for part in syntax.walk(node))


def _fragment_names(body: Body) -> set[str]:
    """The variables that may hold a capture with JSON structure in its own text."""
    setters = [node for node in syntax.walk(body) if isinstance(node, syntax.Assign | syntax.Capture)]
    names = {
        setter.name
        for setter in setters
        if any(isinstance(part, Text) and STRUCTURE.search(part.text) for part in syntax.walk(setter))
    }
    while reached := {setter.name for setter in setters if _mentions(setter, names)} - names:
        names |= reached
    return names
