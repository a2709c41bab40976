"""Groups a CSV file's lines into rows. A quoted cell may span lines; an unclosed quote costs only its own."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Layout, fault, faultless
from rowcall.connectors.readers.csv_spans import IS_ROWS, judged
from rowcall.contracts import limits

_UNCLOSED = "A quote opens on this line and is not closed. Close it, or double it if it is part of the text."


def records(
    blocks: Iterator[pl.DataFrame], layout: Layout, after_line: int, trusts_quotes: bool
) -> Iterator[pl.DataFrame]:
    grammar = layout.grammar
    original = pl.col(ORIGINAL)
    held = None
    block = next(blocks, None)
    while block is not None:
        lines = block.filter(pl.col(LINE) > after_line).with_columns(
            pl.col("whole").str.strip_chars_end("\r\n").alias(ORIGINAL)
        )
        block = next(blocks, None)
        rows, held = _grouped(
            lines if held is None else pl.concat([held, lines]), layout, trusts_quotes, is_last=block is None
        )
        rows = rows.drop("whole").filter(~original.str.contains(grammar.empty_row))
        if rows.height:
            yield rows.with_columns(pl.col(LINE).alias(PLACE))


def _grouped(
    lines: pl.DataFrame, layout: Layout, trusts_quotes: bool, is_last: bool
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows, and the lines at the end whose quote may yet close in the next block."""
    grammar = layout.grammar
    suspects = lines[ORIGINAL].str.contains(grammar.may_open).arg_true()
    openers = suspects.filter(lines[ORIGINAL].gather(suspects).str.contains(grammar.opens)).to_numpy().astype(np.int64)
    if not openers.size:
        return faultless(lines), None
    text = lines[ORIGINAL]
    stops = np.append((~text.str.contains(grammar.stays_open)).arg_true().to_numpy(), lines.height).astype(np.int64)
    ends = stops[np.searchsorted(stops, openers, side="right")]
    offsets = np.append(0, lines["whole"].str.len_bytes().cast(pl.Int64).cum_sum().to_numpy())
    fits = offsets[ends] - offsets[openers] <= limits.ROW_BYTES
    runs_on = ends == lines.height
    closes = text.gather(np.minimum(ends, lines.height - 1)).str.contains(grammar.closes).to_numpy()
    may_span = fits & np.where(runs_on, not is_last, closes)
    while True:
        chosen = _without_overlaps(openers, ends, may_span)
        spans = _joined(lines, openers[chosen], ends[chosen])
        is_swallowing = _swallowing(lines, spans, ends[chosen], layout, trusts_quotes)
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
    whole = pl.col("whole").list.join("")
    return spans.select(LINE, whole, whole.str.strip_chars_end("\r\n").alias(ORIGINAL))


def _swallowing(
    lines: pl.DataFrame, spans: pl.DataFrame, ends: np.ndarray, layout: Layout, trusts_quotes: bool
) -> np.ndarray:
    """Which spans are an unclosed quote and the rows after it."""
    following = lines[ORIGINAL].shift(-1).gather(np.minimum(ends, lines.height - 1))
    is_rows = judged(spans[ORIGINAL], following, layout)[IS_ROWS]
    if trusts_quotes:
        is_rows &= ~spans[ORIGINAL].str.contains(layout.grammar.whole_row)
    return np.asarray(is_rows.to_numpy() & (ends < lines.height))
