"""Looks for numbers with a decimal comma, such as `12,50`. One of them makes every `1.234` in the file ambiguous."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.csv_grammar import Grammar
from rowcall.connectors.readers.text import GLANCE_BYTES, as_lines, chunks_of_lines
from rowcall.connectors.threads import mapped_meanwhile
from rowcall.contracts.parsing.numbers import COMMA_DECIMAL

_QUOTED = f'"{COMMA_DECIMAL}"'
_LONGEST_NUMBER = 500


def has_decimal_comma(lines: pl.Series, grammar: Grammar) -> bool:
    """Whether any cell in these lines of standard CSV is a number with a decimal comma."""
    if grammar.delimiter == ",":
        lines, cell = lines.filter(lines.str.contains(_QUOTED)), _QUOTED
    else:
        lines, cell = lines.filter(lines.str.contains(",", literal=True)), f"(?:{_QUOTED}|{COMMA_DECIMAL})"
    return lines.str.contains(f"(?:^|{grammar.separator}) *{cell} *(?:{grammar.separator}|$)").any()


def has_decimal_comma_in_json(text: pl.Series) -> bool:
    """Whether any string in this JSON text is a number with a decimal comma."""
    # The short pattern rules out most text in half the time.
    text = text.filter(text.str.contains(",[0-9-]"))
    return text.str.contains(rf"(?:^|[\[:,\s]){_QUOTED}\s*(?:[\]}},]|$)").any()


def has_decimal_comma_in_json_file(path: Path) -> bool:
    return any(mapped_meanwhile(lambda chunk: has_decimal_comma_in_json(as_lines(chunk)), _overlapping_chunks(path)))


def _overlapping_chunks(path: Path) -> Iterator[bytes]:
    """A file may be one line, which is then cut anywhere."""
    end = b""
    for chunk in chunks_of_lines(path, GLANCE_BYTES):
        yield (overlapping := end + chunk)
        end = b"" if chunk.endswith(b"\n") else overlapping[-_LONGEST_NUMBER:]
