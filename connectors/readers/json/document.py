"""Streams the records out of a JSON array, a wrapper object or a run of objects, without decoding them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import polars as pl

from rowcall.connectors.readers import block
from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Outline, ReadOptions
from rowcall.connectors.readers.json.records import Arrays, is_a_row, is_record, rivals_of_lone_row
from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.jsontext import VALUE, WHITE, errors
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.errors import FileRefusedError, json_pointer, pointer_parts

_SPACE = re.compile(f"[{WHITE}]*")
_NOTHING = re.compile(rf"[{WHITE}]*\Z")
_NEXT_RECORD = re.compile(rf"[{WHITE}]*[\[,][{WHITE}]*(?=\{{)")
_HEADER = re.compile(rf"\[[{WHITE}]*(?=\[)")
_SORT_ORDER = re.compile(r'(?i)\[\s*\[\s*"[^"]*"\s*,\s*"(?:asc|desc)(?:ending)?"\s*\]')
_EMPTY = re.compile(rf"\[[{WHITE}]*\]")
_RECORDS_SAMPLED = 100
_decode = json.JSONDecoder(parse_int=str).raw_decode


class JsonDocument:
    """A streaming parser that finds a document's array of records, and yields its elements as blocks of text."""

    def __init__(self, stream: TextIO, options: ReadOptions) -> None:
        self.stream, self.options = stream, options
        self.outline = Outline()
        self._start(options.source.records_at)

    def _start(self, target: str | None) -> None:
        self.stream.seek(0)
        self.text, self.position, self.line, self.has_more = "", 0, 1, True
        self.rows, self.arrays = 0, Arrays()
        self.target = target
        """The JSON pointer of the array to read: `records_at`, or else the first array that fits the mappings."""
        self._refill()

    def blocks(self) -> Iterator[pl.DataFrame]:
        if self._peek() == "{" and not self.target and self._is_a_row():
            yield from self._elements(in_array=False)
            return
        yield from self._values()
        if (declared := self.options.source.records_at) is not None:
            if declared not in self.arrays.met:
                raise self.arrays.not_found(declared)
        else:
            if (chosen := self.arrays.chosen(self.options.source)) != self.target:
                # Read again: an array that lacks some columns is chosen only once it is known to be the only one.
                self._start(chosen)
                yield from self._values()
            if chosen:
                self.outline.choices["records_at"] = chosen
        self.outline.other_arrays = self.arrays.passed_over

    def _is_a_row(self) -> bool:
        try:
            first, end = _decode(self.text, self.position)
            is_row = is_a_row(first, self.options)
            if is_row and self.target is None and _NOTHING.match(self.text, end) and not self.has_more:
                self.outline.other_arrays = rivals_of_lone_row(first, self.options)
        except (ValueError, RecursionError):
            return False
        return is_row

    def _values(self) -> Iterator[pl.DataFrame]:
        while self._peek():
            yield from self._value(())

    def _value(self, path: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        opening, pointer = self._peek(), json_pointer(*path)
        if len(path) > limits.JSON_DEPTH or (not path and opening not in "[{"):
            raise self._broken()
        if opening == "{":
            yield from self._members(path)
        elif opening == "[":
            self._note_array(pointer)
            if pointer == self.target:
                self._advance(self.position + 1)
                yield from self._elements(in_array=True)
            elif (declared := self.options.source.records_at) and pointer_parts(declared)[: len(path)] == list(path):
                yield from self._indexed(path)
            else:
                self._pass_over(pointer)
        else:
            self._scalar()

    def _note_array(self, pointer: str) -> None:
        self.arrays.met.append(pointer)
        if pointer and _EMPTY.match(self.text, self.position):
            self.arrays.empty.add(pointer)
        elif pointer not in self.arrays.full and ((keys := self._first_keys()) is not None or not pointer):
            fit = self.arrays.full[pointer] = self.options.fit(keys or [])
            if _SORT_ORDER.match(self.text, self.position):
                self.arrays.orders.add(pointer)
            if self.target is None and (fit.is_whole or not pointer):
                self.target = pointer

    def _first_keys(self) -> list[str] | None:
        """The keys of the first records of the array that starts here, or its header. None if it has neither.

        This sample is enough to accept the array: if it has the required columns, so does the whole array.
        """
        self._look_ahead()
        if gap := _HEADER.match(self.text, self.position):
            with suppress(ValueError, RecursionError):
                names = _decode(self.text, gap.end())[0]
                return self.outline.listed_columns or (names if is_record(names) else None)
        if not _NEXT_RECORD.match(self.text, self.position):
            return None
        keys, position = set[str](), self.position
        with suppress(ValueError, RecursionError):
            for _ in range(_RECORDS_SAMPLED):
                if not (gap := _NEXT_RECORD.match(self.text, position)):
                    break
                record, position = _decode(self.text, gap.end())
                keys.update(record)
        return list(keys)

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
        self._expect("[")
        index = 0
        while self._peek() != "]":
            if index:
                self._expect(",")
            yield from self._value((*path, str(index)))
            index += 1
        self._expect("]")

    def _pass_over(self, pointer: str) -> None:
        """Skip an array that is not read, counting its objects and scoring their keys against the mappings."""
        keys, objects = set[str](), 0
        try:
            elements, end = _decode(self.text, self.position)
            self._advance(end)
            if pointer == "/columns" and all(isinstance(element, str) for element in elements):
                self.outline.listed_columns = elements
            records = [element for element in elements if isinstance(element, dict)]
            keys, objects = keys.union(*records), len(records)
        except (ValueError, RecursionError):
            self._expect("[")
            rows = self.rows
            for rows_read in self._elements(in_array=True):
                text = rows_read[ORIGINAL].filter(rows_read[ORIGINAL].str.starts_with("{"))
                keys.update(Cells(text.filter(errors(text).is_null()), Kind.OBJECT).keys())
                self.rows, objects = rows, objects + text.len()
        if objects:
            self.arrays.passed_over[pointer] = self.arrays.passed_over.get(pointer, 0) + objects
            self.arrays.full[pointer] = self.options.fit(list(keys))

    def _elements(self, in_array: bool) -> Iterator[pl.DataFrame]:
        piece = pl.col("piece")
        ending = f"[{WHITE}]*[,\\]]" if in_array else ",?"
        while self._peek() != ("]" if in_array else ""):
            # The last alternative takes whatever is left, so the matches tile the text without gaps.
            pattern = f"(?s)[{WHITE}]*{VALUE}{ending}|.+"
            tiles = pl.Series("piece", [self.text[self.position :] + "\0"]).str.extract_all(pattern)
            pieces = tiles.explode().to_frame().head(-1)
            closer = pieces["piece"].str.ends_with("]").index_of(True) if in_array else None
            if closer is not None:
                pieces = pieces.head(closer + 1)
            if pieces.is_empty():
                if not self.has_more or len(self.text) - self.position > limits.ROW_BYTES:
                    raise self._broken()
                self._refill()
                continue
            breaks = piece.str.count_matches("\n", literal=True)
            value = piece.str.strip_chars_start(WHITE)
            element = value.str.head(-1) if in_array else value.str.strip_suffix(",")
            yield pieces.select(
                (self.line + breaks.cum_sum() - value.str.count_matches("\n", literal=True)).alias(LINE),
                (pl.int_range(pl.len(), dtype=pl.UInt32) + self.rows + 1).alias(PLACE),
                element.str.strip_chars_end(WHITE).alias(ORIGINAL),
            )
            self.rows += pieces.height
            self._advance(self.position + pieces.select(piece.str.len_chars().sum()).item())
            if closer is not None:
                return
        if in_array:
            self._expect("]")

    def _scalar(self) -> Any:
        self._peek()
        self._look_ahead()
        try:
            value, end = _decode(self.text, self.position)
        except (ValueError, RecursionError):
            raise self._broken() from None
        self._advance(end)
        return value

    def _look_ahead(self) -> None:
        if self.has_more and len(self.text) - self.position < limits.ROW_BYTES // 2:
            self._refill()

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
        more = self.stream.read(block.BLOCK_BYTES)
        self.text, self.position, self.has_more = self.text[self.position :] + more, 0, len(more) == block.BLOCK_BYTES

    def _broken(self) -> FileRefusedError:
        return refusal(
            "invalid_json",
            f"The JSON cannot be followed past line {self.line}: there is a comment or other text, a bracket, quote or"
            f" comma is missing, the file is cut short, or a value is deeper than {limits.JSON_DEPTH} levels or longer"
            f" than {limits.ROW_BYTES:,} bytes.",
        )
