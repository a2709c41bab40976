"""Finds the JSON structure in a template's text, so that each field is computed without building JSON."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

from rowcall.contracts import limits
from rowcall.contracts.columns.jsontext import WHITE
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.fragments import BARE_WORD, STRING_BODY, Content
from rowcall.contracts.liquid.inlining import Inliner
from rowcall.contracts.liquid.recording import is_json_literal
from rowcall.contracts.liquid.syntax import Body, Choice, Entry, For, Output, Step, Text

# Captures that each hold the last one twice would otherwise double the template at every step.
_MOST_INLINED = 100


class DynamicStructureError(Exception):
    """The JSON's structure depends on the row, so each row's output must be parsed."""


def structured(inliner: Inliner, is_approximate: bool = False) -> Body:
    """Parse a template's JSON text into `Entry` and `Comma` steps. If `is_approximate`, they must not be run."""
    steps_of = inliner.approximate_steps if is_approximate else inliner.exact_steps
    pending = list(reversed(inliner.assignments.body))
    return _Reader(pending, inliner.holds, steps_of, count()).items(is_object=False)


@dataclass
class _Reader:
    """A JSON parser whose input is a template's steps: text, outputs, branches and loops."""

    pending: list[Step]
    """The steps still to read, the next one last. The reader of a nested container shares them."""
    holds: Callable[[Output], Content]
    steps_of: Callable[[Output], Body | None]
    counter: Iterator[int]
    depth: int = 0

    def items(self, is_object: bool, closer: str | None = None, key: str | None = None) -> Body:
        """Read entries up to `closer`, or to a branch's end. `key` is a key already read, whose value comes next."""
        steps: list[Step] = []
        while (step := self._next()) is not None:
            start = step.text[0] if isinstance(step, Text) else ""
            if not syntax.writes(step):
                steps.append(_with_texts(step, lambda _: ""))
            elif isinstance(step, Output) and self.holds(step).is_inlined(after_key=key is not None):
                self._inline(step)
            elif isinstance(step, Choice):
                arms = ((test, self._inner(arm).items(is_object, key=key)) for test, arm in step.arms)
                steps.append(Choice(tuple(arms)))
                key = None
            elif isinstance(step, For) and key is None:
                body, otherwise = (self._inner(part).items(is_object) for part in (step.body, step.otherwise))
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
            raise DynamicStructureError("a bracket that is not closed in the block that opens it")
        return (*steps, syntax.RowByRow()) if key is not None else tuple(steps)

    def _inner(self, body: Body) -> "_Reader":
        return replace(self, pending=list(reversed(body)))

    def _inline(self, output: Output) -> None:
        steps = self.steps_of(output) if next(self.counter) < _MOST_INLINED else None
        if steps is None:
            site = output.site
            raise DynamicStructureError(f"JSON structure that is built as text, in `{site.source}` (line {site.line})")
        self.pending += reversed(steps)

    def _next(self) -> Step | None:
        while self.pending:
            step = self.pending.pop()
            if not isinstance(step, Text):
                return step
            if text := step.text.lstrip(WHITE):
                return Text(text)
        return None

    def _push(self, text: str) -> None:
        if text:
            self.pending.append(Text(text))

    def _key(self, step: Step) -> str:
        name = self._value(step) if isinstance(step, Text) and step.text[0] == '"' else None
        colon = self._next()
        if not (isinstance(name, syntax.Literal) and isinstance(colon, Text) and colon.text[0] == ":"):
            raise DynamicStructureError("an object key that is not plain quoted text")
        self._push(colon.text[1:])
        return str(name.value)

    def _value(self, step: Step) -> syntax.JsonValue:
        if not isinstance(step, Text) or step.text[0] not in '"{[':
            self.pending.append(step)
            return self._bare()
        self._push(step.text[1:])
        if step.text[0] == '"':
            return self._quoted()
        if self.depth >= limits.JSON_DEPTH:
            raise DynamicStructureError("deeply nested JSON")
        inner = replace(self, depth=self.depth + 1)
        is_object = step.text[0] == "{"
        return syntax.Container(is_object, inner.items(is_object, "}" if is_object else "]"))

    def _quoted(self) -> syntax.JsonValue:
        steps: list[Step] = []
        while self.pending:
            step = self.pending.pop()
            inside = STRING_BODY.match(step.text) if isinstance(step, Text) else None
            if inside and inside.string[inside.end() :].startswith('"'):
                self._push(inside.string[inside.end() + 1 :])
                if not steps:
                    return syntax.Literal(_unescaped(inside[0]))
                return syntax.Quoted((*steps, Text(_unescaped(inside[0]))))
            outputs = (part for part in syntax.walk(step) if isinstance(part, Output))
            if any(Content.STRING_ENDS in self.holds(output) for output in outputs):
                raise DynamicStructureError("a `join` that writes quotes inside a string")
            steps.append(_with_texts(step, _unescaped))
        raise DynamicStructureError("a string that is not closed in the block that opens it")

    def _bare(self) -> syntax.JsonValue:
        steps: list[Step] = []
        while self.pending:
            step = self.pending[-1]
            if isinstance(step, Output) and not (holds := self.holds(step)).is_inlined(after_key=not steps):
                self.pending.pop()
                if Content.PADDING in holds:
                    step = replace(step, value=syntax.Call("strip", (step.value,), (), step.site))
                steps.append(step)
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
            raise DynamicStructureError("text that is not JSON where it stands")
        return syntax.Literal(load_json(word_text))


def _unescaped(text: str) -> str:
    try:
        unescaped: str = json.loads(f'"{text}"', strict=False)
        return unescaped.encode().decode()
    except ValueError:
        raise DynamicStructureError("a quote or backslash that is not JSON where it stands") from None


def _with_texts(step: Step, change: Callable[[str], str]) -> Step:
    def changed(body: Body) -> Body:
        return tuple(_with_texts(inner, change) for inner in body)

    match step:
        case Text(text):
            return Text(change(text))
        case Choice(arms):
            return Choice(tuple((test, changed(arm)) for test, arm in arms))
        case For():
            return replace(step, body=changed(step.body), otherwise=changed(step.otherwise))
    return step
