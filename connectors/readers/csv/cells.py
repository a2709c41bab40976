"""Splits CSV rows into cells: well-formed rows with Polars' CSV reader, and the rest with a regular expression."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE, ERROR_MESSAGE, ORIGINAL, Layout, mark_error
from rowcall.connectors.readers.csv_grammar import TEXT_FORMULA, Grammar
from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts.columns.series import placement
from rowcall.contracts.parsing.column_names import INVISIBLE

_MISQUOTED = (
    "A quoted cell has text after its closing quote. Double the quotes that are part of the text, or if the file"
    " quotes no cells, set `quoting: none` on the source and run `ingest --again`."
)
_BACKSLASH = (
    "The row has a backslash before a quote or its end. Set `quoting: backslash` on the source and run"
    " `ingest --again`."
)
_TOO_FEW = (
    ". If the file leaves out empty cells at the end of a row, set `short_rows: load` on the source; if this is a"
    " closing line, declare a `trailer` and run `ingest --again`."
)
_TOO_MANY = ". Give it as many, and quote the cells that hold the separator."
_REPEATED = "This line repeats the header. Remove it, or discard the rejection."


def split_cells(
    block: pl.DataFrame, layout: Layout, wanted: Sequence[int], pads_short_rows: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the block with its bad rows marked, and a frame of the `wanted` cells, each column named by its index."""
    grammar = layout.grammar
    rows, wanted = grammar.standard(block[ORIGINAL]), wanted or [0]
    is_tidy = rows.str.contains(grammar.tidy_row)
    cells = _read_tidy(rows.filter(is_tidy), grammar, wanted)
    if not is_tidy.all():
        others = (~is_tidy).arg_true()
        lists = grammar.cells(rows.gather(others))
        block = _with_miscounts(block, layout, is_tidy, lists, pads_short_rows)
        rest = lists.to_frame("cells").select(
            pl.col("cells").list.get(index, null_on_oob=True).fill_null("").alias(str(index)) for index in wanted
        )
        cells = pl.concat([cells, rest]).gather(placement(block.height, pl.concat([is_tidy.arg_true(), others])))
    cells = cells.select(grammar.restored(pl.all()))
    if layout.is_padded:
        cells = cells.select(pl.all().str.strip_chars(" "))
    if block[ORIGINAL].str.contains('="', literal=True).any() or layout.quoting == "backslash":
        cells = cells.select(pl.all().str.replace(TEXT_FORMULA, "$1"))
    _refuse_a_reordered_header(cells, layout)
    if (is_header := _is_header(cells, layout)).any():
        block = block.with_columns(mark_error(pl.lit(is_header), "repeated_header", _REPEATED))
    if block[ERROR_CODE].null_count() == block.height:
        return block, cells
    return _with_backslash_advice(block, layout), cells.select(pl.when(block[ERROR_CODE].is_null()).then(pl.all()))


def _read_tidy(rows: pl.Series, grammar: Grammar, wanted: Sequence[int]) -> pl.DataFrame:
    # Put a header line first, so that Polars cannot mistake a row's start for a byte-order mark or compressed data.
    delimiter = grammar.delimiter
    header = delimiter.join(f'"{index}"' for index in range(grammar.width))
    text = pl.concat([pl.Series([header]), rows.rename("")]).str.join("\n").cast(pl.Binary).item()
    columns = [str(index) for index in wanted]
    cells = pl.read_csv(text, separator=delimiter, columns=columns, infer_schema=False, empty_string_is_null=False)
    return cells.select(columns).rechunk()


def _with_miscounts(
    block: pl.DataFrame, layout: Layout, is_tidy: pl.Series, lists: pl.Series, pads_short_rows: bool
) -> pl.DataFrame:
    """Mark the rows with too few, too many or misquoted cells. `lists` has the cells of the rows not in `is_tidy`."""
    places = placement(block.height, (~is_tidy).arg_true())
    counts, last = lists.list.len().gather(places), lists.list.last().gather(places)
    is_short = (counts < layout.width) & ~((counts == layout.needed_cells) & (last != ""))
    # A note below the table has one cell, and a filter must be able to skip it.
    is_short &= block[DEFERRED_ERROR].is_null() & (not pads_short_rows)
    message = f"The file's rows have {layout.width} cells, and this one has " + pl.lit(counts).cast(pl.String)
    block = block.with_columns(mark_error(pl.lit(~is_tidy & counts.is_null()), "misplaced_quote", _MISQUOTED))
    block = block.with_columns(mark_error(pl.lit(is_short), "too_few_cells", message + _TOO_FEW))
    return block.with_columns(mark_error(pl.lit(counts > layout.width), "too_many_cells", message + _TOO_MANY))


def _with_backslash_advice(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    is_about_cells = pl.col(ERROR_CODE).is_in(["misplaced_quote", "unclosed_quote", "too_few_cells", "too_many_cells"])
    is_escaped = is_about_cells & pl.col(ORIGINAL).str.contains(r'\\(?:"|$)') & (layout.quoting == "standard")
    message = pl.when(is_escaped).then(pl.lit(_BACKSLASH)).otherwise(ERROR_MESSAGE)
    return block.with_columns(message.alias(ERROR_MESSAGE))


def _refuse_a_reordered_header(cells: pl.DataFrame, layout: Layout) -> None:
    """Refuse a file that repeats its header in another order, as later rows would fill the wrong fields."""
    names = [name for name in layout.columns or () if name]
    for column in cells.columns:
        if cells.height:
            cells = cells.filter(pl.col(column).is_in(names))
    if cells.width > 1 and cells.height:
        is_each_once = cells.select(pl.concat_list(pl.all()).list.n_unique() == cells.width).to_series()
        if (is_each_once & ~_is_header(cells, layout)).any():
            message = "A later line repeats the header in another order. Send each export as its own file."
            raise refusal("reordered_header", message)


def _is_header(cells: pl.DataFrame, layout: Layout) -> pl.Series:
    """A mask of the rows that repeat the header."""
    names = layout.columns or ()
    matches = pl.Series([cells.width > 1]).new_from_index(0, cells.height)
    for column in cells:
        if not matches.any():
            break
        name = names[int(column.name)]
        stem = name.rpartition("_")[0]
        # For a name that Rowcall made up (`column_3`, `qty_2`), also match the header's real text: "" or `qty`.
        spellings = [name, ""] if stem == "column" else [name]
        spellings += [stem] if stem in names else []
        matches &= column.str.strip_chars(INVISIBLE + " ").is_in(spellings).fill_null(False)
    return matches
