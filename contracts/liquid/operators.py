"""Liquid's truth tests and comparisons on single values. The column versions in `conditions` fall back on these."""

import operator
from enum import Enum
from typing import Any

from rowcall.contracts.columns.values import SPACES, TEXTS, Kind, kind_of, to_text
from rowcall.contracts.liquid.options import UnfitValueError

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Keyword(Enum):
    BLANK = "blank"
    EMPTY = "empty"

    def __str__(self) -> str:
        return ""


def is_true(value: object) -> bool:
    return value is not None and value is not False


def is_empty(value: object) -> bool:
    return isinstance(value, str | list | dict) and not value


def is_blank(value: object) -> bool:
    return not is_true(value) or is_empty(value) or (isinstance(value, str) and not value.strip(SPACES))


def equal(left: object, right: object) -> bool:
    if isinstance(left, Keyword):
        left, right = right, left
    if isinstance(right, Keyword) and not isinstance(left, Keyword):
        return is_blank(left) if right is Keyword.BLANK else is_empty(left)
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def contains(whole: Any, part: object) -> bool:
    if not is_true(whole) or not is_true(part):
        return False
    if isinstance(whole, str):
        return to_text(part) in whole
    if isinstance(whole, list | tuple | range | dict):
        return any(equal(item, part) for item in whole)
    raise UnfitValueError("only text, an array or an object can contain something")


def compare(sign: str, left: Any, right: Any) -> bool:
    if sign == "contains":
        return contains(left, right)
    if sign not in ORDERINGS:
        return equal(left, right) == (sign == "==")
    kinds = {Kind.STRING if kind in TEXTS else kind for kind in (kind_of(left), kind_of(right))}
    if kinds in ({Kind.STRING}, {Kind.NUMBER}):
        return bool(ORDERINGS[sign](left, right))
    if kinds == {Kind.STRING, Kind.NUMBER}:
        raise UnfitValueError("text cannot be compared with a number; assign it with `| plus: 0` first")
    return False
