"""Reads the two large parts of an xlsx file, a sheet and the shared strings, into frames of what they store.

Spreadsheet programs write these in one plain form, which Polars takes apart many times faster than an XML parser can
hand over its elements. From the first piece that is in any other form, the parser reads the rest.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import Element, fromstring, iterparse

import polars as pl
from openpyxl.utils.cell import column_index_from_string

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks.sheets import ROWS_PER_FRAME

Opener = Callable[[], IO[bytes]]
_STORED = pl.Schema(
    {"line": pl.UInt32(), "column": pl.Int64(), "is_formula": pl.Boolean()}
    | dict.fromkeys(("kind", "style", "stored"), pl.String())
)
# The first piece is small, since it may be all that is read of a sheet.
_FIRST_BYTES, _MOST_BYTES = 2**18, 2**24

_ATTRIBUTES = r'(?: [A-Za-z0-9:]+="[^"<>]*")* ?'
_OPEN_TEXT = '<t(?: xml:space="preserve")?>'
_TEXT = f"(?:{_OPEN_TEXT}[^<]*</t>|<t ?/>)"
_EMPTY_ROWS = f"[ \t\r\n]*(?:<row{_ATTRIBUTES}/>[ \t\r\n]*)*"
_ROW_START = f'^{_EMPTY_ROWS}<row r="([0-9]{{1,7}})"{_ATTRIBUTES}>$'
_CELL = (
    '^r="(?<letters>[A-Z]{1,3})[0-9]+"(?: s="(?<style>[0-9]+)")?(?: t="(?<kind>[A-Za-z]+)")? ?'
    f"(?:/>|>(?<formula><f{_ATTRIBUTES}(?:/>|>[^<]*</f>))?"
    f"(?:<v>(?<value>[^<]*)</v>|<v ?/>|<is>{_OPEN_TEXT}(?<inline>[^<]*)</t></is>)?</c>)$"
)
_RUN = f"<r>(?:<rPr>(?:<[A-Za-z]+{_ATTRIBUTES}/>)*</rPr>)?{_TEXT}</r>"
_GUIDE = f"<rPh{_ATTRIBUTES}>{_TEXT}</rPh>"
_STRING = f"^<si>(?:{_TEXT}|(?:{_RUN})+)(?:{_GUIDE})*(?:<phoneticPr{_ATTRIBUTES}/>)?$"
_NEEDS_DECODING = r"[&\x00-\x08\x0b-\x1f]|_x"
_ESCAPE = re.compile(r"_x((?i:d[89ab][0-9a-f]{2}))__x((?i:d[c-f][0-9a-f]{2}))_|_x((?i:(?!d[89a-f])[0-9a-f]{4}))_")


class _NotPlainError(Exception):
    pass


def shared_strings(open_part: Opener, namespace: str) -> pl.Series:
    """The text of each string item: plain, or its formatted runs joined, without any phonetic guide."""
    pieces = [pl.Series("text", dtype=pl.String)]
    with suppress(_NotPlainError):
        for items in _plain_items(open_part, "sst", "si"):
            # An escape is read within its run.
            if not (items.str.contains(_STRING) & ~items.str.contains("(?s)<r>.*_x")).all():
                raise _NotPlainError
            pieces.append(_decoded(items.str.replace_all(f"{_GUIDE}|<[^>]*>", "")))
        return pl.concat(pieces).rechunk()
    return pl.Series([_string(item, namespace) for item in _elements(open_part, namespace + "si")], dtype=pl.String)


def stored_cells(open_part: Opener, namespace: str, title: str) -> Iterator[pl.DataFrame]:
    """Each cell's `line`, `column` from 0, `kind`, `style` and `stored` text, and whether it `is_formula`."""
    last_line = 0
    with suppress(_NotPlainError):
        for rows in _plain_items(open_part, "sheetData", "row"):
            cells, last_line = _plain_cells(rows, last_line)
            yield cells
        return
    parsed = (cells for line, cells in _parsed_rows(open_part, namespace, title) if line > last_line)
    while some := list(islice(parsed, ROWS_PER_FRAME)):
        yield pl.DataFrame([cell for cells in some for cell in cells], _STORED, orient="row")


def _plain_items(open_part: Opener, container: str, item: str) -> Iterator[pl.Series]:
    """The text of each `item` in a `container`, without its end tag, in pieces."""
    end, size = f"</{item}>", _FIRST_BYTES
    with open_part() as file:
        text = file.read(size)
        start = re.search(f"<{container}{_ATTRIBUTES}>".encode(), text)
        # A comment could hide any tag, and another encoding gives other letters.
        if start is None or re.search(rb"""(?i)<!|encoding=(?!["']utf-8["'])""", text[: start.end()]):
            raise _NotPlainError
        text = text[start.end() :]
        while True:
            whole, found, text = text.rpartition(end.encode())
            if found:
                yield pl.Series([whole]).cast(pl.String).str.split(end).explode()
            size = min(size * 4, _MOST_BYTES)
            if len(text) > _MOST_BYTES or not (more := file.read(size)):
                break
            text += more
    if not re.match(f"{_EMPTY_ROWS}</{container}>".encode(), text):
        raise _NotPlainError


def _plain_cells(rows: pl.Series, last_line: int) -> tuple[pl.DataFrame, int]:
    """The cells of rows that follow `last_line`, and the line of the last of them."""
    parts = rows.str.split("<c ")
    lines = parts.list.first().str.extract(_ROW_START).cast(pl.Int64)
    if lines.has_nulls() or not (lines > lines.shift(fill_value=last_line)).all():
        raise _NotPlainError
    texts = pl.DataFrame({"line": lines, "cell": parts.list.slice(1)}).explode("cell").drop_nulls()
    cells = texts.lazy().select("line", pl.col("cell").str.extract_groups(_CELL).struct.unnest()).collect()
    if cells["letters"].has_nulls():
        raise _NotPlainError
    columns = {letters: column_index_from_string(letters) - 1 for letters in cells["letters"].unique()}
    is_inline = (pl.col("kind") == "inlineStr") & pl.col("inline").is_not_null()
    cells = cells.select(
        "line",
        column=pl.col("letters").replace_strict(columns, return_dtype=pl.Int64),
        is_formula=pl.col("formula").is_not_null(),
        kind=pl.when(is_inline).then(pl.lit("str")).otherwise(pl.col("kind").fill_null("n")),
        style=pl.col("style").fill_null("0"),
        stored=pl.when(is_inline).then("inline").otherwise(pl.col("value").fill_null("")),
    )
    return cells.with_columns(_decoded(cells["stored"])).cast(_STORED), lines[-1]


def _decoded(texts: pl.Series) -> pl.Series:
    """XML text as the characters that it stands for."""
    coded = texts.filter(texts.str.contains(_NEEDS_DECODING)).unique()
    elements = fromstring(f"<all><t>{'</t><t>'.join(coded)}</t></all>")
    return texts.replace(coded, [unescaped(element.text or "") for element in elements]) if coded.len() else texts


def _parsed_rows(open_part: Opener, namespace: str, title: str) -> Iterator[tuple[int, list[tuple[Any, ...]]]]:
    line = 0
    for row in _elements(open_part, namespace + "row"):
        previous, line = line, int(float(row.get("r", line + 1)))
        if line <= previous:
            message = f"The rows of the sheet `{title}` are out of order at row {line}. Save the workbook again."
            raise refusal("file_unreadable", message)
        cells, column = [], 0
        for cell in row.findall(namespace + "c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column = column_index_from_string(letters) if letters else column + 1
            kind, stored = cell.get("t", "n"), unescaped(cell.findtext(namespace + "v", ""))
            if kind == "inlineStr" and (item := cell.find(namespace + "is")) is not None:
                kind, stored = "str", _string(item, namespace)
            cells.append((line, column - 1, cell.find(namespace + "f") is not None, kind, cell.get("s") or "0", stored))
        yield line, cells


def _string(item: Element, namespace: str) -> str:
    return "".join(unescaped(run.findtext(namespace + "t", "")) for run in (item, *item.findall(namespace + "r")))


def _elements(open_part: Opener, tag: str) -> Iterator[Element]:
    """Yield a part's elements of one name. Each is cleared after use, so that memory stays small."""
    with open_part() as file:
        for _, element in iterparse(file):
            if element.tag == tag:
                yield element
                element.clear()


def unescaped(text: str) -> str:
    """Decode the `_xHHHH_` escapes of xlsx, each of which is a UTF-16 code unit."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda escape: bytes.fromhex("".join(escape.groups(""))).decode("utf-16-be"), text)
