"""Groups a CSV file's lines into rows. A quoted cell may span lines; an unclosed quote rejects only its own line."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Layout, add_error_columns, mark_error
from rowcall.connectors.readers.csv.multiline_cells import IS_ROWS, judge_spans
from rowcall.contracts import limits
from rowcall.contracts.columns.series import where

_TEXT = "text"
"""The column that holds each line as standard CSV."""
_UNCLOSED = "A quote opens on this line and is not closed. Close it, or double it if it is part of the text."


def records(blocks: Iterator[pl.DataFrame], layout: Layout, trusts_quotes: bool) -> Iterator[pl.DataFrame]:
    """Group blocks of lines into blocks of rows, leaving out the empty ones."""
    grammar = layout.grammar
    if layout.quoting == "backslash":
        blocks = _with_escaped_breaks(blocks)
    held, block = None, next(blocks, None)
    while block is not None:
        lines = _with_text(block, layout)
        lines = lines if held is None else pl.concat([held, lines])
        block = next(blocks, None)
        rows, held = _grouped(lines, layout, trusts_quotes, is_last=block is None)
        rows = rows.filter(~pl.col(_TEXT).str.contains(grammar.empty_row)).drop("whole", _TEXT)
        if rows.height:
            yield rows.with_columns(pl.col(LINE).alias(PLACE))


def _with_escaped_breaks(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join each line that ends in an unescaped backslash to the next. That is how MySQL escapes a line break."""
    goes_on, held = pl.col("whole").str.contains(r"(?:^|[^\\])(?:\\\\)*\\\n$"), list[pl.DataFrame]()
    for block in blocks:
        lines = pl.concat([*held, block]).with_columns(row=(~goes_on).shift(fill_value=True).cum_sum())
        rows = lines.group_by("row", maintain_order=True)
        lines = rows.agg(pl.col(LINE).first(), pl.col("whole").str.join()).drop("row")
        held = [lines.tail(1)]
        yield lines.head(-1)
    yield from held


def _with_text(lines: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    original = lines["whole"].str.strip_chars_end("\r\n")
    return lines.with_columns(original.alias(ORIGINAL), layout.grammar.standard(original).alias(_TEXT))


def _grouped(
    lines: pl.DataFrame, layout: Layout, trusts_quotes: bool, is_last: bool
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Group one block's lines into rows. Also return any last lines whose open quote may close in the next block."""
    grammar = layout.grammar
    suspects = lines[_TEXT].str.contains(grammar.may_open).arg_true()
    openers = suspects.filter(lines[_TEXT].gather(suspects).str.contains(grammar.opens)).to_numpy().astype(np.int64)
    if not openers.size:
        return add_error_columns(lines), None
    text = lines[_TEXT]
    stops = np.append((~text.str.contains(grammar.stays_open)).arg_true().to_numpy(), lines.height).astype(np.int64)
    ends = stops[np.searchsorted(stops, openers, side="right")]
    offsets = np.append(0, lines["whole"].str.len_bytes().cast(pl.Int64).cum_sum().to_numpy())
    fits = offsets[ends] - offsets[openers] <= limits.ROW_BYTES
    # A cell that closes on a block's last line is held back too, since `judge_spans` needs the line after it.
    runs_on = ends >= (lines.height if is_last else lines.height - 1)
    closes = text.gather(np.minimum(ends, lines.height - 1)).str.contains(grammar.closes).to_numpy()
    may_span = fits & np.where(runs_on, not is_last, closes)
    while True:
        chosen = _without_overlaps(openers, ends, may_span)
        spans = _with_text(_joined(lines, openers[chosen], ends[chosen]), layout)
        is_swallowing = _swallowing(lines, spans, ends[chosen], layout, trusts_quotes) & ~runs_on[chosen]
        if not is_swallowing.any():
            break
        may_span[chosen[is_swallowing]] = False
    held = None
    if chosen.size and runs_on[chosen[-1]]:
        cut = int(openers[chosen[-1]])
        held, lines, chosen = lines[cut:], lines[:cut], chosen[:-1]
    spans = spans.head(chosen.size)
    covered = pl.select(pl.int_ranges(pl.Series(openers[chosen]), pl.Series(ends[chosen] + 1))).to_series().explode()
    index = pl.int_range(pl.len())
    is_opener = index.is_in(pl.Series(openers).implode())
    singles = add_error_columns(lines).with_columns(mark_error(is_opener, "unclosed_quote", _UNCLOSED))
    return pl.concat([singles.filter(~index.is_in(covered.implode())), add_error_columns(spans)]).sort(LINE), held


def _without_overlaps(starts: np.ndarray, ends: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Drop each span that starts inside an earlier one, since a closing quote can look like an opening one."""
    candidates = np.flatnonzero(is_candidate)
    starts, ends = starts[candidates], ends[candidates]
    if (starts[1:] > ends[:-1]).all():
        return candidates
    kept, taken = [], -1
    for index, start, end in zip(candidates.tolist(), starts.tolist(), ends.tolist(), strict=True):
        if start > taken:
            kept.append(index)
            taken = end
    return np.array(kept, np.int64)


def _joined(lines: pl.DataFrame, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    spans = pl.DataFrame({"start": starts, "end": np.minimum(ends + 1, lines.height)}).with_row_index("span")
    places = spans.select("span", index=pl.int_ranges("start", "end")).explode("index")
    parts = lines.gather(places["index"]).with_columns(places["span"])
    spans = parts.group_by("span", maintain_order=True).agg(pl.col(LINE).first(), "whole")
    return spans.select(LINE, pl.col("whole").list.join(""))


def _swallowing(
    lines: pl.DataFrame, spans: pl.DataFrame, ends: np.ndarray, layout: Layout, trusts_quotes: bool
) -> np.ndarray:
    """A mask of the spans that are not one row, but an unclosed quote and the rows after it."""
    following = lines[_TEXT].shift(-1).gather(np.minimum(ends, lines.height - 1))
    text = spans[_TEXT]
    if trusts_quotes:
        text = where(~text.str.contains(layout.grammar.whole_row), text)
    return np.asarray(judge_spans(text, following, layout)[IS_ROWS].to_numpy())
