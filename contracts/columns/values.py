"""Single JSON values, with numbers that never pass through a float."""

import json
import re
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from enum import IntEnum
from typing import Any, NoReturn, Self
from uuid import UUID

NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,4})?"
LITERAL = f"(?:{NUMBER}|true|false)"
# Unicode's white space, which Polars strips. Python's own would add four control characters.
SPACES = "".join(char for char in map(chr, range(0x3001)) if char.isspace() and not "\x1c" <= char <= "\x1f")

_is_number = re.compile(NUMBER).fullmatch
_is_literal = re.compile(LITERAL).fullmatch
_is_small_integer = re.compile(r"0|-?[1-9][0-9]{0,400}").fullmatch
quote: Callable[[str], str] = json.JSONEncoder(ensure_ascii=False).encode


class Kind(IntEnum):
    """What sort of value a cell or variable holds: one of JSON's types, or a `Loose` or `JsonText` string."""

    NIL = 0
    BOOL = 1
    NUMBER = 2
    STRING = 3
    LOOSE = 4
    JSON = 5
    ARRAY = 6
    OBJECT = 7


TEXTS = (Kind.STRING, Kind.LOOSE, Kind.JSON)
CONTAINERS = (Kind.ARRAY, Kind.OBJECT)


class Numeral(Decimal):
    """A number that remembers its digits, so `0.10` and `1e3` are written as they were read."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        numeral = super().__new__(cls, digits)
        numeral.digits = digits
        return numeral

    def __str__(self) -> str:
        return self.digits

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.digits,)


class Loose(str):
    """Text that a template wrote without JSON quotes. The field that receives it decides its type."""

    __slots__ = ()


class JsonText(str):
    """The result of `to_json`: JSON text that stands for the value it encodes."""

    __slots__ = ()


def number(digits: str) -> int | Numeral:
    if _is_small_integer(digits):
        return int(digits)
    if not _is_number(digits):
        raise ValueError("a number is out of range")
    return Numeral(digits)


def kind_of(value: object) -> Kind:
    if isinstance(value, str):
        if isinstance(value, Loose):
            return Kind.LOOSE
        return Kind.JSON if isinstance(value, JsonText) else Kind.STRING
    if isinstance(value, bool):
        return Kind.BOOL
    if isinstance(value, int | Decimal | float):
        return Kind.NUMBER
    if isinstance(value, list | tuple | range):
        return Kind.ARRAY
    if isinstance(value, dict):
        return Kind.OBJECT
    return Kind.STRING if isinstance(value, date | time | UUID) else Kind.NIL


def to_text(value: object) -> str:
    """Convert a value to the text that Liquid's `{{ }}` prints for it."""
    if isinstance(value, str):
        return value if type(value) is str else str.__str__(value)
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, list | tuple):
        return "".join(map(to_text, value))
    if isinstance(value, date | time | UUID):
        return str(value) if isinstance(value, UUID) else value.isoformat()
    return "" if kind_of(value) is Kind.NIL else dump_json(value)


def dump_json(value: Any) -> str:
    match kind_of(value):
        case Kind.NIL:
            return "null"
        case Kind.BOOL:
            return "true" if value else "false"
        case Kind.NUMBER if not isinstance(value, int | Numeral):
            return f"{Decimal(str(value)):f}" if Decimal(value).is_finite() else quote(str(value))
        case Kind.NUMBER | Kind.JSON:
            return str(value)
        case Kind.LOOSE if _is_literal(value):
            return str(value)
        case Kind.ARRAY:
            return f"[{','.join(map(dump_json, value))}]"
        case Kind.OBJECT:
            return "{" + ",".join(f"{quote(str(key))}:{dump_json(item)}" for key, item in value.items()) + "}"
        case _:
            return quote(to_text(value))


def _no_constants(_name: str) -> NoReturn:
    raise ValueError("NaN and Infinity are not JSON")


load_json: Callable[[str], Any] = json.JSONDecoder(
    parse_float=number, parse_int=number, parse_constant=_no_constants
).decode


def is_json(text: str) -> bool:
    try:
        load_json(text)
    except (ValueError, RecursionError):
        return False
    return True


def encode(value: object) -> tuple[Kind, str | None]:
    """Convert a value to the pair that a `Column` stores: its kind, and its text (JSON if it is not a string)."""
    kind = kind_of(value)
    if kind is Kind.NIL:
        return kind, None
    return kind, to_text(value) if kind in TEXTS else dump_json(value)


def decode(kind: int, text: str | None) -> Any:
    """Convert a kind and a text, as a `Column` stores them, to a Python value. The reverse of `encode`."""
    if text is None or kind == Kind.STRING:
        return text
    if kind == Kind.LOOSE:
        return Loose(text)
    return JsonText(text) if kind == Kind.JSON else load_json(text)
