"""Strings that remember whether they are template text or data. Only template text can be JSON structure."""

import re
from collections.abc import Iterable
from enum import Flag, auto
from functools import lru_cache
from typing import Self

from rowcall.contracts.columns.jsontext import WHITE
from rowcall.contracts.columns.values import SPACES, to_text

BARE_WORD = re.compile(r'[^"{}\[\],: \t\r\n]+')
STRING_BODY = re.compile(r'(?:[^"\\]|\\.)*', re.DOTALL)
_BRACKET_OR_QUOTE = re.compile(r'[{}\[\]"]')


class Content(Flag):
    """Flags for what a `{{ }}` may print besides the row's data, such as JSON punctuation from the template."""

    DATA = 0
    JSON = auto()
    """The tag prints the unchanged result of `to_json`."""
    COMMAS = auto()
    STRUCTURE = auto()
    STRING_ENDS = auto()
    """The tag joins an array with `","`, so each separator closes one JSON string and opens the next."""
    PADDING = auto()
    """The tag prints a capture that may have white space around it, which is stripped outside a JSON string."""

    @classmethod
    def of(cls, text: str) -> "Content":
        if _BRACKET_OR_QUOTE.search(text):
            return cls.STRUCTURE
        return cls.COMMAS if "," in text else cls.DATA

    def is_inlined(self, after_key: bool) -> bool:
        """Whether the tag's text is parsed as JSON structure. After a key, commas are not: `Doe, Jo` is one value."""
        return Content.STRUCTURE in self or (Content.COMMAS in self and not after_key)


class TemplateText(str):
    """Text of the template itself."""

    line: int

    @classmethod
    def at(cls, text: str, line: int) -> Self:
        piece = cls(text)
        piece.line = line
        return piece


class OutputText(str):
    """The text that a `{{ }}` wrote, with the value that it came from."""

    value: object
    holds: Content
    line: int
    error: str | None = None
    """If set, writing this text outside a JSON string fails the row with this error."""

    @classmethod
    def of(cls, value: object, holds: Content = Content.DATA, line: int = 1) -> Self:
        written = cls(to_text(value))
        written.value, written.holds, written.line = value, holds, line
        return written


class Fragment(str):
    """Text that remembers its pieces of template text and data. It comes from a `capture`, or from a filter on one."""

    pieces: list[str]

    @classmethod
    def of(cls, text: str, pieces: list[str]) -> Self:
        fragment = cls(text)
        fragment.pieces = pieces
        return fragment


class LiteralText(str):
    """A string literal of the template."""

    __slots__ = ()


def inlined(pieces: Iterable[str]) -> list[str]:
    """Expand each piece in which a `{{ }}` printed template-built JSON into its own template text and data."""
    result: list[str] = []
    in_string = after_key = False
    for piece in pieces:
        for part in _parts(piece, in_string, after_key) if isinstance(piece, OutputText) else [piece]:
            result.append(part)
            if not isinstance(part, TemplateText):
                after_key = False
            elif text := part.rstrip(WHITE):
                in_string = tokenized(str(part), in_string)[1]
                after_key = text.endswith(":") and not in_string
    return result


def _parts(written: OutputText, in_string: bool, after_key: bool) -> list[str]:
    holds, value = written.holds, written.value
    if not (Content.STRING_ENDS in holds if in_string else holds.is_inlined(after_key)):
        is_padded = Content.PADDING in holds and not in_string
        return [OutputText.of(written.strip(SPACES)) if is_padded else written]
    if isinstance(value, Fragment):
        parts = value.pieces
    elif isinstance(value, LiteralText) and is_punctuation(value):
        parts = [TemplateText.at(value, written.line)]
    else:
        parts = [OutputText.of(value)] if written else []
    is_nothing = all(isinstance(part, TemplateText) and not part.strip(WHITE) for part in parts)
    return [OutputText.of(None)] if after_key and is_nothing else parts


def is_punctuation(literal: str) -> bool:
    """Whether a string literal is blank or has JSON's commas, brackets or quotes."""
    return bool(Content.of(literal)) or not literal.strip(WHITE)


@lru_cache(maxsize=4096)
def tokenized(text: str, in_string: bool) -> tuple[list[tuple[bool, str]], bool]:
    """Cut JSON text into (is an unquoted word, token) pairs. Also returns whether the text ends inside a string."""
    tokens: list[tuple[bool, str]] = []
    position = 0
    while position < len(text):
        match = (STRING_BODY if in_string else BARE_WORD).match(text, position)
        token = match[0] if match and match[0] else text[position]
        position += len(token)
        in_string ^= token == '"'
        is_bare = bool(match) and not in_string and token != '"'
        # A lone backslash would escape the first character of the data after it.
        token = "\\?" if token == "\\" else token
        if tokens and not is_bare and not tokens[-1][0]:
            token = tokens.pop()[1] + token
        tokens.append((is_bare, token))
    return tokens, in_string
