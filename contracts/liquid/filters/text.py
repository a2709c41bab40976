"""Liquid's standard filters on text."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl
from liquid import Environment
from liquid.builtin.filters import string as stock

from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, Elements
from rowcall.contracts.columns.series import compute, joined, patched, where
from rowcall.contracts.columns.structures import Arrays
from rowcall.contracts.columns.values import SPACES, Kind, Numeral, to_text
from rowcall.contracts.liquid.filters.spec import TOO_LONG, ColumnForm, Filter, PartialResult, fixed_integer, fixed_text
from rowcall.contracts.liquid.options import RenderOptions, UnfitValueError

_PLAIN = Environment()
_SPACE = f"[{SPACES}]"
_words = re.compile(f"[^{SPACES}]+").findall


def _on_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function to get its arguments as Liquid prints them. python-liquid would print nil as `None`."""
    extra = {"environment": _PLAIN} if getattr(function, "with_environment", False) else {}
    return lambda _options, *values: function(*map(to_text, values), **extra)


def _counted(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _options, value, *rest: function(to_text(value), *rest[:1], *map(to_text, rest[1:]))


def _simple(function: Callable[..., Any], form: Callable[[pl.Series], pl.Series] | None = None) -> Filter:
    columns = None if form is None else lambda _options, value: Cells(form(value.printed()))
    return Filter(_on_text(function), columns=columns, can_fail=form is None)


def _replace(text: str, old: str, new: str = "") -> str:
    if text.count(old) * len(new) > limits.OUTPUT_CHARACTERS:
        raise UnfitValueError(TOO_LONG)
    return text.replace(old, new)


def _replace_last(text: str, old: str, new: str = "") -> str:
    return new.join(text.rsplit(old, 1)) if old else text + new


def _replacing(count: int) -> ColumnForm:
    def form(_options: RenderOptions, value: Column, old: Column, new: Column | None = None) -> Column | None:
        pattern, substitute = fixed_text(old), fixed_text(new) if new else ""
        if not pattern or substitute is None or len(substitute) > 16 * len(pattern):
            return None
        text = value.printed().str
        change = text.replace if count == 1 else text.replace_all
        return Cells(change(pattern, substitute, literal=True))

    return form


def _concatenated(*columns: Column) -> Column:
    parts = [column.printed() if (text := fixed_text(column)) is None else text for column in columns]
    return Cells(joined(parts, columns[0].height))


def _split(text: str, separator: str) -> list[str]:
    parts: list[str] = _words(text) if separator == " " else stock.split(text, separator)
    return parts


def _split_columns(_options: RenderOptions, value: Column, separator: Column) -> Column | None:
    text, by = value.printed(), fixed_text(separator)
    if not by:
        return None
    lists = text.str.extract_all(f"[^{SPACES}]+") if by == " " else text.str.split(by)
    runs = Elements.packed(lists.list.len(), Cells(lists.explode().drop_nulls()))
    return Arrays(runs._replace(lengths=runs.lengths * ((text != "") & (text != by))))


def _slice(_options: RenderOptions, value: object, start: object, length: object = None) -> object:
    if isinstance(start, Numeral) or isinstance(length, Numeral):
        raise UnfitValueError("slice takes whole numbers")
    whole = value if isinstance(value, list | tuple | range) else to_text(value)
    return stock.slice_(whole, start, 1 if length is None else length)


def _slice_columns(
    _options: RenderOptions, value: Column, start: Column, length: Column | None = None
) -> PartialResult | None:
    first, count = fixed_integer(start), fixed_integer(length) if length else 1
    if first is None or count is None or count < 0:
        return None
    return PartialResult(Cells(value.printed().str.slice(first, count)), value.is_kind(Kind.ARRAY))


def _truncate(text: str, length: Any = 50, ending: str = "...") -> str:
    return text if len(text) <= int(length) else text[: max(int(length) - len(ending), 0)] + ending


def _truncate_columns(_options: RenderOptions, value: Column, *rest: Column) -> Column | None:
    length, ending = fixed_integer(rest[0]) if rest else 50, fixed_text(rest[1]) if rest[1:] else "..."
    if length is None or ending is None or length < 0:
        return None
    text = value.printed()
    return Cells(where(text.str.len_chars() > length, text.str.head(max(length - len(ending), 0)) + ending, text))


def _capitalize(text: pl.Series) -> pl.Series:
    first, rest = pl.col("text").str.head(1), pl.col("text").str.slice(1)
    return compute(first.str.to_uppercase() + rest.str.to_lowercase(), text=text)


def _squish(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    is_loose = text.str.contains(f"{_SPACE}{{2}}|[{SPACES.replace(' ', '')}]")
    return patched(text, is_loose, lambda rows: rows.str.replace_all(f"{_SPACE}+", " "))


_HTML = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"}

_FILTERS = {
    "downcase": _simple(stock.downcase, lambda text: text.str.to_lowercase()),
    "upcase": _simple(stock.upcase, lambda text: text.str.to_uppercase()),
    "capitalize": _simple(lambda text: text[:1].upper() + text[1:].lower(), _capitalize),
    "strip": _simple(lambda text: text.strip(SPACES), lambda text: text.str.strip_chars()),
    "lstrip": _simple(lambda text: text.lstrip(SPACES), lambda text: text.str.strip_chars_start()),
    "rstrip": _simple(lambda text: text.rstrip(SPACES), lambda text: text.str.strip_chars_end()),
    "squish": _simple(lambda text: " ".join(_words(text)), _squish),
    "strip_newlines": _simple(stock.strip_newlines, lambda text: text.str.replace_all(r"\r?\n", "")),
    "newline_to_br": _simple(stock.newline_to_br, lambda text: text.str.replace_all(r"\r?\n", "<br />\n")),
    "escape": _simple(stock.escape, lambda text: text.str.replace_many(_HTML)),
    "escape_once": _simple(stock.escape_once),
    "strip_html": _simple(stock.strip_html),
    "url_encode": _simple(stock.url_encode),
    "url_decode": _simple(stock.url_decode),
    "base64_encode": _simple(stock.base64_encode, lambda text: text.cast(pl.Binary).bin.encode("base64")),
    "base64_decode": _simple(stock.base64_decode),
    "base64_url_safe_encode": _simple(stock.base64_url_safe_encode),
    "base64_url_safe_decode": _simple(stock.base64_url_safe_decode),
    "append": Filter(_on_text(stock.append), 1, 1, lambda _, head, tail: _concatenated(head, tail), can_fail=False),
    "prepend": Filter(_on_text(stock.prepend), 1, 1, lambda _, tail, head: _concatenated(head, tail), can_fail=False),
    "remove": Filter(_on_text(_replace), 1, 1, _replacing(-1), can_fail=False),
    "replace": Filter(_on_text(_replace), 1, 2, _replacing(-1), can_fail=False),
    "remove_first": Filter(_on_text(stock.remove_first), 1, 1, _replacing(1), can_fail=False),
    "replace_first": Filter(_on_text(stock.replace_first), 1, 2, _replacing(1), can_fail=False),
    "remove_last": Filter(_on_text(_replace_last), 1, 1, can_fail=False),
    "replace_last": Filter(_on_text(_replace_last), 2, 2, can_fail=False),
    "split": Filter(_on_text(_split), 1, 1, _split_columns, can_fail=False),
    "slice": Filter(_slice, 1, 2, _slice_columns),
    "truncate": Filter(_counted(_truncate), 0, 2, _truncate_columns),
    "truncatewords": Filter(_counted(stock.truncatewords), 0, 2),
}
FILTERS = {name: replace(spec, takes_text=name != "slice") for name, spec in _FILTERS.items()}
