"""One row's output as pieces, which keeps the template's own text apart from the data written into it."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from io import StringIO
from typing import Any, Self

from rowcall.contracts import limits
from rowcall.contracts.data.values import LITERAL, Kind, Loose, kind_of, number, quote, to_text
from rowcall.contracts.liquid.filters.clock import settled_value
from rowcall.contracts.liquid.filters.spec import TOO_LONG
from rowcall.contracts.liquid.setting import RenderError, Setting

STRUCTURE = re.compile(r'[{\["]')
BARE_WORD = re.compile(r'[^"{}\[\],: \t\r\n]+')
STRING_BODY = re.compile(r'(?:[^"\\]|\\.)*', re.DOTALL)
is_json_literal = re.compile(f"{LITERAL}|null").fullmatch


class Own(str):
    """Text of the template itself."""

    line: int

    @classmethod
    def at(cls, text: str, line: int) -> Self:
        own = cls(text)
        own.line = line
        return own


class Written(str):
    """What an output tag wrote."""

    value: object

    @classmethod
    def of(cls, value: object) -> Self:
        written = cls(to_text(value))
        written.value = value
        return written


class Captured(str):
    pieces: list[str]

    def spells_json(self) -> bool:
        """Whether the template put JSON structure of its own in here."""
        return any((isinstance(piece, Own) and STRUCTURE.search(piece)) or _fragment(piece) for piece in self.pieces)


def _fragment(piece: str) -> Captured | None:
    value = piece.value if isinstance(piece, Written) else None
    return value if isinstance(value, Captured) and value.spells_json() else None


class Recorder(StringIO):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.size = 0

    def write(self, piece: str) -> int:
        self.size += len(piece)
        if self.size > limits.OUTPUT_CHARACTERS:
            raise RenderError(TOO_LONG)
        self.pieces += piece.pieces if isinstance(piece, Captured) else [piece]
        return len(piece)

    def getvalue(self) -> Captured:
        captured = Captured("".join(self.pieces))
        captured.pieces = self.pieces
        return captured


def bare_value(value: object) -> object:
    """What one output outside a JSON string stands for."""
    if kind_of(value) in (Kind.NIL, Kind.BOOL, Kind.NUMBER, Kind.JSON):
        return None if kind_of(value) is Kind.NIL else value
    text = to_text(value)
    return None if text in ("", "null") else Loose(text)


class JsonAssembler:
    """Reads the pieces as JSON. Data is escaped inside strings, and bypasses the parser outside them."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.parts: list[tuple[str, int]] = []
        self.in_string = False
        self.line = 1
        self.run: list[str] = []
        self.values: list[object] = []

    def read(self, pieces: list[str]) -> Any:
        self._add(pieces)
        self._end_run()
        text = str(settled_value(self.setting, "".join(part for part, _ in self.parts)))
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
            if isinstance(piece, Own):
                self._add_own(piece)
            elif self.in_string:
                self.parts.append((quote(str(piece))[1:-1], self.line))
            elif fragment := _fragment(piece):
                self._add(fragment.pieces)
            else:
                self.run.append(piece if isinstance(piece, Written) else Written.of(piece))

    def _add_own(self, own: Own) -> None:
        self.line = own.line
        tokens, self.in_string = _scanned(str(own), self.in_string)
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
        if any(isinstance(piece, Written) for piece in self.run):
            value = first.value if len(self.run) == 1 and isinstance(first, Written) else text
            self.values.append(bare_value(settled_value(self.setting, value)))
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


@lru_cache(maxsize=4096)
def _scanned(text: str, in_string: bool) -> tuple[list[tuple[bool, str]], bool]:
    """The text cut into bare words and the rest, and whether it ends inside a string."""
    tokens: list[tuple[bool, str]] = []

    def cut() -> Iterator[tuple[bool, str]]:
        nonlocal in_string
        position = 0
        while position < len(text):
            match = (STRING_BODY if in_string else BARE_WORD).match(text, position)
            token = match[0] if match and match[0] else text[position]
            position += len(token)
            in_string ^= token == '"'
            # A lone backslash would escape the first character of the data after it.
            yield bool(match) and not in_string and token != '"', "\\?" if token == "\\" else token

    for is_bare, token in cut():
        if tokens and not is_bare and not tokens[-1][0]:
            token = tokens.pop()[1] + token
        tokens.append((is_bare, token))
    return tokens, in_string
