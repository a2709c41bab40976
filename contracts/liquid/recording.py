"""Records what a template writes for one row as pieces of template text and data, and parses them as JSON."""

import json
import re
from io import StringIO
from typing import Any

from rowcall.contracts import limits
from rowcall.contracts.columns.values import LITERAL, Kind, Loose, kind_of, number, quote, to_text
from rowcall.contracts.liquid.filters.clock import value_with_offsets
from rowcall.contracts.liquid.filters.spec import TOO_LONG
from rowcall.contracts.liquid.fragments import Fragment, OutputText, TemplateText, inlined, tokenized
from rowcall.contracts.liquid.options import RenderError, RenderOptions

is_json_literal = re.compile(f"{LITERAL}|null").fullmatch


class Recorder(StringIO):
    """A buffer for python-liquid that keeps each piece written, so that data stays apart from template text."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.size = 0

    def write(self, piece: str) -> int:
        self.size += len(piece)
        if self.size > limits.OUTPUT_CHARACTERS:
            raise RenderError(TOO_LONG)
        self.pieces += piece.pieces if isinstance(piece, Fragment) else [piece]
        return len(piece)

    def getvalue(self) -> Fragment:
        return Fragment.of("".join(self.pieces), inlined(self.pieces))


def bare_value(value: object) -> object:
    """Convert what a `{{ }}` wrote outside quotes to a JSON value. Text becomes `Loose`, or None if empty or null."""
    if kind_of(value) in (Kind.NIL, Kind.BOOL, Kind.NUMBER, Kind.JSON):
        return None if kind_of(value) is Kind.NIL else value
    text = to_text(value)
    return None if text in ("", "null") else Loose(text)


class JsonAssembler:
    """Parses one row's rendered pieces as JSON. Data inside a JSON string is escaped; other data becomes one value."""

    def __init__(self, options: RenderOptions) -> None:
        self.options = options
        self.parts: list[tuple[str, int]] = []
        self.in_string = False
        self.line = 1
        self.run: list[str] = []
        self.values: list[object] = []

    def read(self, pieces: list[str]) -> Any:
        self._add(inlined(pieces))
        self._end_run()
        text = str(value_with_offsets(self.options, "".join(part for part, _ in self.parts)))
        waiting = iter(self.values)
        try:
            return json.loads(
                text, parse_float=number, parse_int=number, parse_constant=lambda _: next(waiting), strict=False
            )
        except json.JSONDecodeError as error:
            reason = f"{error.msg.removesuffix(' at').lower()}, near line {self._line_at(error.pos)}"
        except RecursionError:
            reason = "it is nested too deeply"
        raise RenderError(f"the template's output is not JSON: {reason}; check its commas, quotes and brackets")

    def _add(self, pieces: list[str]) -> None:
        for piece in pieces:
            if isinstance(piece, TemplateText):
                self._add_template_text(piece)
            elif self.in_string:
                self.parts.append((quote(str(piece))[1:-1], self.line))
            elif isinstance(piece, OutputText) and piece.error:
                raise RenderError(piece.error)
            else:
                self.run.append(piece if isinstance(piece, OutputText) else OutputText.of(piece))

    def _add_template_text(self, template_text: TemplateText) -> None:
        self.line = template_text.line
        tokens, self.in_string = tokenized(str(template_text), self.in_string)
        for is_bare, text in tokens:
            if is_bare:
                self.run.append(text)
            else:
                self._end_run()
                self.parts.append((text, self.line))
                self.line += text.count("\n")

    def _end_run(self) -> None:
        if not self.run:
            return
        text, first = "".join(self.run), self.run[0]
        if any(isinstance(piece, OutputText) for piece in self.run):
            value = first.value if len(self.run) == 1 and isinstance(first, OutputText) else text
            self.values.append(bare_value(value_with_offsets(self.options, value)))
            text = "NaN"
        elif not is_json_literal(text):
            text = "?"
        self.parts.append((text, self.line))
        self.run = []

    def _line_at(self, position: int) -> int:
        for text, line in self.parts:
            if position < len(text):
                return line + text.count("\n", 0, position)
            position -= len(text)
        return self.line
