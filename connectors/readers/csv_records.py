"""Groups a CSV file's lines into rows. A quoted cell may span lines; an unclosed quote costs only its own."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Layout, fault, faultless
from rowcall.connectors.readers.csv_spans import IS_ROWS, judged
from rowcall.contracts import limits

_TEXT = "text"
"""A line as standard CSV."""
_UNCLOSED = "A quote opens on this line and is not closed. Close it, or double it if it is part of the text."


def records(blocks: Iterator[pl.DataFrame], layout: Layout, trusts_quotes: bool) -> Iterator[pl.DataFrame]:
    """Blocks of rows from blocks of lines. Empty rows are left out."""
    grammar = layout.grammar
    held, blocks = None, _with_escaped_breaks(blocks) if layout.quoting == "backslash" else blocks
    block = next(blocks, None)
    while block is not None:
        lines = _with_text(block, layout)
        block = next(blocks, None)
        rows, held = _grouped(
            lines if held is None else pl.concat([held, lines]), layout, trusts_quotes, is_last=block is None
        )
        rows = rows.filter(~pl.col(_TEXT).str.contains(grammar.empty_row)).drop("whole", _TEXT)
        if rows.height:
            yield rows.with_columns(pl.col(LINE).alias(PLACE))


def _with_escaped_breaks(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Joins each line that ends in a backslash of its own to the next, as MySQL means it."""
    goes_on, held = pl.col("whole").str.contains(r"(?:^|[^\\])(?:\\\\)*\\\n$"), list[pl.DataFrame]()
    for block in blocks:
        lines = pl.concat([*held, block]).with_columns(row=(~goes_on).shift(fill_value=True).cum_sum())
        lines = (
            lines.group_by("row", maintain_order=True).agg(pl.col(LINE).first(), pl.col("whole").str.join()).drop("row")
        )
        held = [lines.tail(1)]
        yield lines.head(-1)
    yield from held


def _with_text(lines: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    original = lines["whole"].str.strip_chars_end("\r\n")
    return lines.with_columns(original.alias(ORIGINAL), layout.grammar.standard(original).alias(_TEXT))


def _grouped(
    lines: pl.DataFrame, layout: Layout, trusts_quotes: bool, is_last: bool
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows, and the lines at the end whose quote may yet close in the next block."""
    grammar = layout.grammar
    suspects = lines[_TEXT].str.contains(grammar.may_open).arg_true()
    openers = suspects.filter(lines[_TEXT].gather(suspects).str.contains(grammar.opens)).to_numpy().astype(np.int64)
    if not openers.size:
        return faultless(lines), None
    text = lines[_TEXT]
    stops = np.append((~text.str.contains(grammar.stays_open)).arg_true().to_numpy(), lines.height).astype(np.int64)
    ends = stops[np.searchsorted(stops, openers, side="right")]
    offsets = np.append(0, lines["whole"].str.len_bytes().cast(pl.Int64).cum_sum().to_numpy())
    fits = offsets[ends] - offsets[openers] <= limits.ROW_BYTES
    # A cell that closes on a block's last line waits too, since the line after it is evidence.
    runs_on = ends >= lines.height - (not is_last)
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
        held, lines, chosen = lines[int(openers[chosen[-1]]) :], lines[: int(openers[chosen[-1]])], chosen[:-1]
    spans = spans.head(chosen.size)
    covered = pl.select(pl.int_ranges(pl.Series(openers[chosen]), pl.Series(ends[chosen] + 1))).to_series().explode()
    index = pl.int_range(pl.len())
    singles = faultless(lines).with_columns(
        fault(index.is_in(pl.Series(openers).implode()), "unclosed_quote", _UNCLOSED)
    )
    return pl.concat([singles.filter(~index.is_in(covered.implode())), faultless(spans)]).sort(LINE), held


def _without_overlaps(starts: np.ndarray, ends: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """The line that closes one cell can look like one that opens another; the earlier span has it."""
    candidates = np.flatnonzero(is_candidate)
    if (starts[candidates][1:] > ends[candidates][:-1]).all():
        return candidates
    kept, taken = [], -1
    for index, start, end in zip(
        candidates.tolist(), starts[candidates].tolist(), ends[candidates].tolist(), strict=True
    ):
        if start > taken:
            kept.append(index)
            taken = end
    return np.array(kept, np.int64)


def _parts(lines: pl.DataFrame, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    spans = pl.DataFrame({"start": starts, "end": np.minimum(ends + 1, lines.height)}).with_row_index("span")
    places = spans.select("span", index=pl.int_ranges("start", "end")).explode("index")
    return lines.gather(places["index"]).with_columns(places["span"])


def _joined(lines: pl.DataFrame, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    spans = _parts(lines, starts, ends).group_by("span", maintain_order=True).agg(pl.col(LINE).first(), "whole")
    return spans.select(LINE, pl.col("whole").list.join(""))


def _swallowing(
    lines: pl.DataFrame, spans: pl.DataFrame, ends: np.ndarray, layout: Layout, trusts_quotes: bool
) -> np.ndarray:
    """Which spans are an unclosed quote and the rows after it."""
    following = lines[_TEXT].shift(-1).gather(np.minimum(ends, lines.height - 1))
    is_rows = judged(spans[_TEXT], following, layout)[IS_ROWS]
    if trusts_quotes:
        is_rows &= ~spans[_TEXT].str.contains(layout.grammar.whole_row)
    return np.asarray(is_rows.to_numpy())
