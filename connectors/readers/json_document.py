"""Streams the records out of a JSON array, a wrapper object or a run of objects, without decoding them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import polars as pl

from rowcall.connectors.readers.block import BLOCK_BYTES, LINE, ORIGINAL, PLACE, Hints, refusal
from rowcall.contracts import limits
from rowcall.contracts.data.jsontext import VALUE, WHITE
from rowcall.contracts.errors import FileRefusedError, json_pointer, pointer_parts

_SPACE = re.compile(f"[{WHITE}]*")
_STARTS_RECORDS = re.compile(rf"\[[{WHITE}]*\{{")
_EMPTY = re.compile(rf"\[[{WHITE}]*\]")
_is_records_name = re.compile(r"(?i).*/(data|records|rows|items|results|values?|entries)").fullmatch
_decode = json.JSONDecoder(parse_int=str).raw_decode


class JsonDocument:
    def __init__(self, stream: TextIO, hints: Hints) -> None:
        self.stream, self.hints = stream, hints
        self.text, self.position, self.line, self.has_more = "", 0, 1, True
        self.rows = 0
        self.target = hints.source.records_at
        self.arrays: list[str] = []
        self.found: list[str] = []
        self.empty: list[str] = []

    def blocks(self) -> Iterator[pl.DataFrame]:
        self._refill()
        if self._peek() == "{" and not self.target and self._is_a_row():
            yield from self._elements(in_array=False)
            return
        while self._peek():
            yield from self._value(())
        # An empty array may be the records, and the full one beside it a list of errors.
        rivals = [*self.found, *(each for each in self.empty if self.found and _is_records_name(each))]
        if len(rivals) > 1 and self.target is None:
            raise refusal(
                "records_ambiguous",
                f"The file has several arrays of records ({_listed(rivals)}). Name one with `records_at`.",
            )
        if not self.found and (self.target is not None or not self.arrays):
            where = f"at `{self.target}`" if self.target else "of records"
            known = f" It has arrays at {_listed(self.arrays)}." if self.arrays else ""
            raise refusal("records_not_found", f"The file has no array {where}.{known} Check `records_at`.")

    def _is_a_row(self) -> bool:
        """Whether the first object looks more like a record than what its arrays hold does."""
        try:
            first, _ = _decode(self.text, self.position)
        except (ValueError, RecursionError):
            return False
        inner = [self.hints.score(list(array[0])) if array else 0 for array in _arrays(first)]
        return not inner or self.hints.score(list(first)) >= max(*inner, 1) + all(not array for array in _arrays(first))

    def _value(self, path: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        opening, pointer = self._peek(), json_pointer(*path)
        if len(path) > limits.JSON_DEPTH or (not path and opening not in "[{"):
            raise self._broken()
        if opening == "{":
            yield from self._members(path)
        elif opening == "[":
            self.arrays.append(pointer)
            self.empty += [pointer] * bool(_EMPTY.match(self.text, self.position))
            is_wanted = (
                pointer == self.target
                if self.target is not None
                else not path or bool(_STARTS_RECORDS.match(self.text, self.position))
            )
            self.found += [pointer] * (is_wanted and pointer not in self.found)
            if is_wanted and self.found == [pointer]:
                self._advance(self.position + 1)
                yield from self._elements(in_array=True)
            elif self.target and pointer_parts(self.target)[: len(path)] == list(path):
                yield from self._indexed(path)
            else:
                self._skip_array()
        else:
            self._scalar()

    def _members(self, path: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        self._expect("{")
        while self._peek() != "}":
            key = self._scalar()
            self._expect(":")
            yield from self._value((*path, str(key)))
            if self._peek() != "}":
                self._expect(",")
        self._expect("}")

    def _indexed(self, path: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        index = 0
        while self._peek() != "]":
            self._expect("," if index else "[")
            yield from self._value((*path, str(index)))
            index += 1
        self._expect("]")

    def _skip_array(self) -> None:
        with suppress(ValueError, RecursionError):
            self._advance(_decode(self.text, self.position)[1])
            return
        self._expect("[")
        rows = self.rows
        for _ in self._elements(in_array=True):
            self.rows = rows

    def _elements(self, in_array: bool) -> Iterator[pl.DataFrame]:
        piece = pl.col("piece")
        ending = f"[{WHITE}]*[,\\]]" if in_array else ",?"
        while self._peek() != ("]" if in_array else ""):
            # The last alternative takes whatever is left, so the matches tile the text without gaps.
            tiles = pl.Series("piece", [self.text[self.position :] + "\0"]).str.extract_all(
                f"(?s)[{WHITE}]*{VALUE}{ending}|.+"
            )
            pieces = tiles.explode().to_frame().head(-1)
            is_closed = in_array and (closer := pieces["piece"].str.ends_with("]").index_of(True)) is not None
            if is_closed:
                pieces = pieces.head(closer + 1)  # type: ignore[operator]
            if pieces.is_empty():
                if not self.has_more or len(self.text) - self.position > limits.ROW_BYTES:
                    raise self._broken()
                self._refill()
                continue
            breaks = piece.str.count_matches("\n", literal=True)
            value = piece.str.strip_chars_start(WHITE)
            yield pieces.select(
                (self.line + breaks.cum_sum() - value.str.count_matches("\n", literal=True)).alias(LINE),
                (pl.int_range(pl.len(), dtype=pl.UInt32) + self.rows + 1).alias(PLACE),
                (value.str.head(-1) if in_array else value.str.strip_suffix(","))
                .str.strip_chars_end(WHITE)
                .alias(ORIGINAL),
            )
            self.rows += pieces.height
            self._advance(self.position + pieces.select(piece.str.len_chars().sum()).item())
            if is_closed:
                return
        if in_array:
            self._expect("]")

    def _scalar(self) -> Any:
        self._peek()
        if self.has_more and len(self.text) - self.position < limits.ROW_BYTES // 2:
            self._refill()
        try:
            value, end = _decode(self.text, self.position)
        except (ValueError, RecursionError):
            raise self._broken() from None
        self._advance(end)
        return value

    def _expect(self, char: str) -> None:
        if self._peek() != char:
            raise self._broken()
        self._advance(self.position + 1)

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self.text, self.position)
            self._advance(space.end() if space else self.position)
            if len(self.text) - self.position > 4096 or not self.has_more:
                return self.text[self.position : self.position + 1]
            self._refill()

    def _advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _refill(self) -> None:
        more = self.stream.read(BLOCK_BYTES)
        self.text, self.position, self.has_more = self.text[self.position :] + more, 0, len(more) == BLOCK_BYTES

    def _broken(self) -> FileRefusedError:
        return refusal(
            "invalid_json",
            f"The JSON cannot be followed past line {self.line}: a bracket, quote or comma is missing, the file is"
            " cut short,"
            f" or a value is deeper than {limits.JSON_DEPTH} levels or longer than {limits.ROW_BYTES:,} bytes.",
        )


def _arrays(value: dict[str, Any]) -> list[list[Any]]:
    """The arrays under an object that hold records, or nothing."""
    found = [item for item in value.values() if isinstance(item, list) and (not item or isinstance(item[0], dict))]
    return found + [array for item in value.values() if isinstance(item, dict) for array in _arrays(item)]


def _listed(pointers: list[str]) -> str:
    return ", ".join(f"`{pointer}`" for pointer in pointers[:5])
