"""Text that remembers which of its pieces are the template's own, so that only those can be JSON structure."""

import re
from collections.abc import Iterable, Iterator
from enum import Flag, auto
from functools import lru_cache
from typing import Self

from rowcall.contracts.columns.jsontext import WHITE
from rowcall.contracts.columns.values import SPACES, to_text

BARE_WORD = re.compile(r'[^"{}\[\],: \t\r\n]+')
STRING_BODY = re.compile(r'(?:[^"\\]|\\.)*', re.DOTALL)
_BRACKET_OR_QUOTE = re.compile(r'[{}\[\]"]')


class Holds(Flag):
    """What an output may hold besides data."""

    DATA = 0
    JSON = auto()
    """What `to_json` gave, untouched."""
    COMMAS = auto()
    STRUCTURE = auto()
    STRING_ENDS = auto()
    """It is joined with `","`, to end the string that it stands in and start the next."""
    PADDING = auto()
    """It is a capture, whose white space means nothing outside a string."""

    @classmethod
    def of(cls, text: str) -> "Holds":
        return cls.STRUCTURE if _BRACKET_OR_QUOTE.search(text) else cls.COMMAS if "," in text else cls.DATA

    def is_pasted(self, after_key: bool) -> bool:
        """After a key, text such as `Doe, Jo` can only be meant as one value."""
        return Holds.STRUCTURE in self or (Holds.COMMAS in self and not after_key)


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
    holds: Holds
    line: int
    fault: str | None = None
    """Why it cannot stand outside a string."""

    @classmethod
    def of(cls, value: object, holds: Holds = Holds.DATA, line: int = 1) -> Self:
        written = cls(to_text(value))
        written.value, written.holds, written.line = value, holds, line
        return written


class Fragment(str):
    """A capture, or what a filter made from the template's own text."""

    pieces: list[str]

    @classmethod
    def of(cls, text: str, pieces: list[str]) -> Self:
        fragment = cls(text)
        fragment.pieces = pieces
        return fragment


class Spelled(str):
    """A string literal of the template."""

    __slots__ = ()


def pasted(pieces: Iterable[str]) -> list[str]:
    """The pieces, with each output that stands for the template's own JSON replaced by its parts."""
    result: list[str] = []
    in_string = after_key = False
    for piece in pieces:
        for part in _parts(piece, in_string, after_key) if isinstance(piece, Written) else [piece]:
            result.append(part)
            if not isinstance(part, Own):
                after_key = False
            elif text := part.rstrip(WHITE):
                in_string = scanned(str(part), in_string)[1]
                after_key = text.endswith(":") and not in_string
    return result


def _parts(written: Written, in_string: bool, after_key: bool) -> list[str]:
    holds, value = written.holds, written.value
    if not (Holds.STRING_ENDS in holds if in_string else holds.is_pasted(after_key)):
        is_padded = Holds.PADDING in holds and not in_string
        return [Written.of(written.strip(SPACES)) if is_padded else written]
    if isinstance(value, Fragment):
        parts = value.pieces
    elif isinstance(value, Spelled) and is_punctuation(value):
        parts = [Own.at(value, written.line)]
    else:
        parts = [Written.of(value)] if written else []
    is_nothing = all(isinstance(part, Own) and not part.strip(WHITE) for part in parts)
    return [Written.of(None)] if after_key and is_nothing else parts


def is_punctuation(literal: str) -> bool:
    return bool(Holds.of(literal)) or not literal.strip(WHITE)


@lru_cache(maxsize=4096)
def scanned(text: str, in_string: bool) -> tuple[list[tuple[bool, str]], bool]:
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
