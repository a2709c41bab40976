"""Splits CSV rows into cells. Tidy rows go to Polars' reader, and the few others to a regular expression."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.readers.block import FAULT, ORIGINAL, Layout, fault, refusal
from rowcall.connectors.readers.csv_grammar import TEXT_FORMULA, Grammar
from rowcall.contracts.data.series import placement
from rowcall.contracts.definitions.names import INVISIBLE

_MISQUOTED = "A quoted cell has text after its closing quote. Double the quotes that are part of the text."
_RECOUNT = ". Give it as many, and quote the cells that hold the separator."
_REPEATED = "This line repeats the header. Remove it, or discard the rejection."


def split_cells(block: pl.DataFrame, layout: Layout, wanted: Sequence[int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The block with its faults marked, and the wanted cells, named by index. A faulty row's cells are null."""
    grammar = layout.grammar
    is_tidy = block[ORIGINAL].str.contains(grammar.tidy_row)
    wanted = wanted or [0]
    cells = _read_tidy(block[ORIGINAL].filter(is_tidy), layout, wanted)
    if not is_tidy.all():
        others = (~is_tidy).arg_true()
        lists = _split_untidy(block[ORIGINAL].gather(others), grammar)
        counts, last = (part.gather(placement(block.height, others)) for part in (lists.list.len(), lists.list.last()))
        named = len(layout.columns or ())
        is_whole = is_tidy | (counts == layout.width) | ((counts == named) & (last != ""))
        message = (
            f"The file's rows have {layout.width} cells, and this one has " + pl.lit(counts).cast(pl.String) + _RECOUNT
        )
        block = block.with_columns(fault(pl.lit(~is_tidy & counts.is_null()), "misplaced_quote", _MISQUOTED))
        block = block.with_columns(fault(pl.lit(~is_whole & (counts < layout.width)), "too_few_cells", message))
        block = block.with_columns(fault(pl.lit(~is_whole), "too_many_cells", message))
        rest = lists.to_frame("cells").select(
            pl.col("cells").list.get(index, null_on_oob=True).alias(str(index)) for index in wanted
        )
        cells = pl.concat([cells, rest]).gather(placement(block.height, pl.concat([is_tidy.arg_true(), others])))
    if layout.is_padded:
        cells = cells.select(pl.all().str.strip_chars(" "))
    if layout.has_text_formulas:
        cells = cells.select(pl.all().str.replace(TEXT_FORMULA, "$1"))
    _refuse_a_reordered_header(cells, layout)
    if (is_header := _is_header(cells, layout)).any():
        block = block.with_columns(fault(pl.lit(is_header), "repeated_header", _REPEATED))
    return block, cells if block[FAULT].null_count() == block.height else cells.select(
        pl.when(block[FAULT].is_null()).then(pl.all())
    )


def _read_tidy(rows: pl.Series, layout: Layout, wanted: Sequence[int]) -> pl.DataFrame:
    # Under a header of our own, no row can be taken for a byte-order mark or a compressed stream.
    header = layout.delimiter.join(f'"{index}"' for index in range(layout.width))
    text = pl.concat([pl.Series([header]), rows.rename("")]).str.join("\n").cast(pl.Binary).item()
    columns = [str(index) for index in wanted]
    return (
        pl.read_csv(text, separator=layout.delimiter, columns=columns, infer_schema=False, empty_string_is_null=False)
        .select(columns)
        .rechunk()
    )


def _split_untidy(rows: pl.Series, grammar: Grammar) -> pl.Series:
    """Each row's cells, or null if its quotes make no sense."""
    cell = pl.element().str.strip_suffix(grammar.delimiter)
    quoted = cell.str.strip_chars(" ")
    unquoted = quoted.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    cells = (pl.col("row") + grammar.delimiter).str.extract_all(grammar.cell + grammar.separator)
    cells = cells.list.eval(pl.when(quoted.str.starts_with('"')).then(unquoted).otherwise(cell))
    return rows.to_frame("row").select(pl.when(pl.col("row").str.contains(grammar.any_row)).then(cells)).to_series()


def _refuse_a_reordered_header(cells: pl.DataFrame, layout: Layout) -> None:
    """The rows below such a line would land in the wrong fields."""
    names = [name for name in layout.columns or () if name]
    for column in cells.columns:
        if cells.height:
            cells = cells.filter(pl.col(column).is_in(names))
    if cells.width > 1 and cells.height:
        is_each_once = cells.select(pl.concat_list(pl.all()).list.n_unique() == cells.width).to_series()
        if (is_each_once & ~_is_header(cells, layout)).any():
            raise refusal(
                "reordered_header",
                "A later line repeats the header in another order. Send each export as its own file.",
            )


def _is_header(cells: pl.DataFrame, layout: Layout) -> pl.Series:
    names = layout.columns or ()
    matches = pl.Series([cells.width > 1]).new_from_index(0, cells.height)
    for column in cells:
        if matches.any():
            matches &= column.str.strip_chars(INVISIBLE + " ").eq_missing(names[int(column.name)])
    return matches
