"""Reads a JSON file: one with a row on each line, or a document that holds the rows."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers import text
from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Blocks, Layout, Reading, ReadOptions, unique_names
from rowcall.connectors.readers.decimal_commas import has_decimal_comma_in_json_file
from rowcall.connectors.readers.json.document import JsonDocument
from rowcall.connectors.readers.refusals import check_width, refusal
from rowcall.contracts.columns.jsontext import WHITE


def read_json(path: Path, sample: str, options: ReadOptions, cleanup: ExitStack, expects_lines: bool) -> Reading:
    """Open a JSON file that is in UTF-8. `sample` is the text that it starts with."""
    if not (expects_lines or sample.strip()):
        raise refusal("file_empty", "The file is empty, which is not JSON. Its transfer may have failed.")
    layout = Layout("json", doubtful_dot=options.source.decimal_mark != "." and has_decimal_comma_in_json_file(path))
    if options.source.records_at is None and _has_a_row_per_line(sample, expects_lines):
        return Reading(replace(layout, has_last_line_end=text.ends_its_last_line(path)), _json_lines(path))
    document = JsonDocument(cleanup.enter_context(text.open_text(path)), options)
    return _with_arrays_as_rows(Reading(layout, document.blocks(), document.outline), options)


def _has_a_row_per_line(sample: str, is_expected: bool) -> bool:
    lines = [line.rstrip() for line in re.split("[\r\n]+", sample.strip())[:200]]
    if re.match(r"\[\s*($|[\[{\]])", lines[0]) or lines[0].endswith("["):
        return False
    objects = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return not lines[0] or (is_expected and lines[0] != "{") or (len(lines) > 1 and objects * 2 >= len(lines))


def _json_lines(path: Path) -> Blocks:
    for lines in text.line_blocks(path):
        original = pl.col("whole").str.strip_chars_end("\r\n")
        rows = lines.select(LINE, pl.col(LINE).alias(PLACE), original.alias(ORIGINAL))
        if (rows := rows.filter(pl.col(ORIGINAL).str.strip_chars(WHITE + "\x1a") != "")).height:
            yield rows


def _with_arrays_as_rows(reading: Reading, options: ReadOptions) -> Reading:
    """If the rows are arrays, name their columns from the first one, or from `columns` if that is given."""
    first, source = next(reading.blocks, None), options.source
    if first is None or not first.item(0, ORIGINAL).startswith("["):
        return replace(reading, blocks=chain([] if first is None else [first], reading.blocks))
    listed = source.columns or reading.outline.listed_columns
    names = listed or json.loads(first.item(0, ORIGINAL), parse_int=str, parse_float=str)
    if not listed and not _is_header(names, options):
        raise refusal("header_not_found", "The rows are arrays, and the first does not name them. List the `columns`.")
    check_width(len(names))
    if source.header_row or not listed:
        reading.outline.header_line, first = first.item(0, LINE), first[1:]
    layout = replace(reading.layout, format="json_arrays", columns=unique_names([name or "" for name in names]))
    return Reading(layout, chain([first] if first.height else [], reading.blocks), reading.outline)


def _is_header(values: list[Any], options: ReadOptions) -> bool:
    """Whether an array can be the header: it is all text, and when drafting, no name starts with a digit."""
    names = [value for value in values if isinstance(value, str)]
    is_text = len(names) + values.count(None) == len(values) > 0
    return is_text and (options.score is not None or not any(re.match(r"[-+]?\d", name) for name in names))
