"""Finds, for one row, which parts of a filter's result are template text and which are data.

The filter runs a second time with a marker in place of each piece of data. If putting the data back gives the same
result, the filter left the data alone, and the markers show where it went.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from rowcall.contracts.columns.values import JsonText
from rowcall.contracts.liquid.assignments import TRIMS
from rowcall.contracts.liquid.filters.clock import value_with_offsets
from rowcall.contracts.liquid.fragments import Content, Fragment, LiteralText, OutputText, TemplateText
from rowcall.contracts.liquid.options import RenderOptions, UnfitValueError
from rowcall.contracts.liquid.syntax import Call, Expression, Variable

TIDYING = TRIMS | {"strip_newlines", "squish"}
REPLACING = frozenset({"replace", "replace_first", "replace_last"})
REMOVING = frozenset({"remove", "remove_first", "remove_last"})
_ON_INPUT = (
    *("upcase", "downcase", "capitalize", "newline_to_br", "strip_html", "slice", "truncate", "truncatewords"),
    *("split", "first", "last", "reverse", "sort", "sort_natural", "uniq", "compact"),
)
CARRIED: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((*TIDYING, *REMOVING, *_ON_INPUT), (0,)),
    **dict.fromkeys(("append", "prepend", "join", "concat"), (0, 1)),
    **dict.fromkeys(REPLACING, (0, 2)),
}
"""For each filter, the indexes of the arguments (0 is the input) copied into its result. Others' results are data."""

_FIRST_MARKER, _LAST_MARKER = 0xF0000, 0x10FFFD
_MARKER = re.compile(f"([{chr(_FIRST_MARKER)}-{chr(_LAST_MARKER)}])")
_is_json_punctuation = re.compile(r"\s*(?:[{}\[\],]\s*)+").fullmatch
_MIXED = (
    "the filter changes data inside JSON that the template wrote, so the two cannot be told apart; filter the value"
    " before it goes into the `capture` or `to_json`, or write a list with `split` and `to_json`"
)


def traced(call: Call, values: Sequence[Any], result: Any, run: Callable[..., Any], options: RenderOptions) -> Any:
    """Return a filter's `result`, marked with which pieces are template text. `run` reruns the filter on markers."""
    carried = [index for index in CARRIED.get(call.name, ()) if index < len(values)]
    # A variable that is not set yet, such as a separator, is nothing rather than a null.
    unset = [index for index in carried if _is_unset(call.arguments[index], values[index])]
    if not any(_has_template_json(values[index]) for index in carried):
        is_own = all(index in unset or isinstance(values[index], LiteralText) for index in carried)
        return LiteralText("") if carried and is_own and result == "" else result
    if call.name in ("append", "prepend"):
        # Text that grows in a loop is too long to mask at every pass.
        head, tail = ([] if index in unset else _pieces(values[index], call.site.line) for index in carried)
        return Fragment.of(result, head + tail if call.name == "append" else tail + head)
    markers, masked = _Markers(call.site.line), list(values)
    try:
        for index in carried:
            masked[index] = "" if index in unset else markers.hidden(values[index])
        if call.name in ("slice", "truncate") and isinstance(values[0], Fragment):
            return _cut(values[0], result)
        return markers.restored(run(masked), result, options, _spares_data(call, values))
    except UnfitValueError:
        return _untraceable(result, call.site.failure(_MIXED))


def _is_unset(source: Expression, value: object) -> bool:
    return value is None and isinstance(source, Variable) and not source.path


def _has_template_json(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_has_template_json, value))
    return isinstance(value, Fragment | JsonText) or (isinstance(value, LiteralText) and bool(Content.of(value)))


def _pieces(value: object, line: int) -> list[str]:
    if isinstance(value, Fragment):
        return value.pieces
    return [TemplateText.at(value, line) if isinstance(value, LiteralText) else OutputText.of(value)]


def _spares_data(call: Call, values: Sequence[Any]) -> bool:
    """Whether the filter only tidies a capture's white space, commas or brackets, and so must leave its data alone."""
    is_aimed = call.name in REPLACING | REMOVING and _is_json_punctuation(str(values[1]))
    return isinstance(values[0], Fragment) and (call.name in TIDYING or bool(is_aimed))


class _Markers:
    """Replaces each piece of data with one Unicode private-use character, and puts the data back afterwards."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.data: dict[str, str] = {}
        self.markers: dict[tuple[object, ...], str] = {}

    def hidden(self, value: object) -> Any:
        if isinstance(value, list | tuple | range):
            return [self.hidden(item) for item in value]
        if isinstance(value, dict):
            raise UnfitValueError
        pieces = _pieces(value, self.line)
        return "".join(_unmarked(piece) if isinstance(piece, TemplateText) else self._marker(piece) for piece in pieces)

    def _marker(self, piece: str) -> str:
        """Return the marker character for a piece of data. Equal pieces get the same marker, so that `uniq` works."""
        key = (str(piece), type(getattr(piece, "value", None)), getattr(piece, "error", None))
        if key not in self.markers:
            if (code := _FIRST_MARKER + len(self.markers)) > _LAST_MARKER:
                raise UnfitValueError
            self.markers[key], self.data[chr(code)] = chr(code), piece
        return self.markers[key]

    def restored(self, masked: object, result: object, options: RenderOptions, spares_data: bool) -> object:
        if isinstance(result, list) and isinstance(masked, list) and len(result) == len(masked):
            return [self.restored(*pair, options, spares_data) for pair in zip(masked, result, strict=True)]
        if not isinstance(result, str) or not isinstance(masked, str):
            raise UnfitValueError
        pieces = [self.data.get(part, TemplateText.at(part, self.line)) for part in _MARKER.split(masked) if part]
        if not spares_data and result not in (text := "".join(pieces), value_with_offsets(options, text)):
            raise UnfitValueError
        return result if isinstance(result, JsonText) else Fragment.of(result, pieces)


def _unmarked(text: str) -> str:
    if _MARKER.search(text):
        raise UnfitValueError
    return str(text)


def _cut(whole: Fragment, result: str) -> Fragment:
    """Find which pieces of `whole` a `slice` or `truncate` kept. Markers cannot be used, as they change the length."""
    start, position, pieces = whole.find(result), 0, list[str]()
    if start < 0 or "".join(whole.pieces) != whole:
        raise UnfitValueError
    stop = start + len(result)
    for piece in whole.pieces:
        kept = piece[max(start - position, 0) : max(stop - position, 0)]
        if isinstance(piece, TemplateText):
            pieces.append(TemplateText.at(kept, piece.line))
        elif kept and kept != piece:
            raise UnfitValueError
        elif kept or (not piece and start <= position <= stop):
            pieces.append(piece)
        position += len(piece)
    return Fragment.of(result, pieces)


def _untraceable(result: object, error: str) -> object:
    """Mark a result to fail its row with `error` if it is written outside a JSON string. Inside one it is valid."""
    if isinstance(result, list):
        return [_untraceable(item, error) for item in result]
    if not isinstance(result, str) or isinstance(result, JsonText):
        return result
    written = OutputText.of(str(result))
    written.error = error
    return Fragment.of(result, [written])
