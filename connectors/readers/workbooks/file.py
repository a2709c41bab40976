"""Reads a workbook. Each row of a sheet becomes a CSV row, whose line is its number in the sheet."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Blocks, Layout, Reading, ReadOptions, SampleRow
from rowcall.connectors.readers.csv.header import SAMPLE_ROWS, Header, choose_header
from rowcall.connectors.readers.csv.table import read_table
from rowcall.connectors.readers.decimal_commas import has_decimal_comma
from rowcall.connectors.readers.refusals import check_width, refusal
from rowcall.connectors.readers.workbooks.merges import VerticalMerges
from rowcall.connectors.readers.workbooks.sheets import Book
from rowcall.connectors.readers.wrappers import first_bytes, spare_file
from rowcall.connectors.spool import regrouped
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.message import folded
from rowcall.contracts.parsing.numbers import DOT_OR_THOUSAND

_BYTES_PER_BLOCK = 2**24
# What Python does not strip as white space.
_NOT_BLANK = r"[^\s\x1c-\x1f]"


def read_workbook(path: Path, options: ReadOptions, cleanup: ExitStack) -> Reading:
    book = _open_book(path, cleanup)
    title, header = _chosen_sheet(book, options)
    header.check()
    if not header.names:
        raise refusal("file_empty", "The sheet is empty, with not even a header.")
    sheet = _Sheet(_filled_rows(book, title), spare_file(cleanup), header.last_line)
    width = max(len(header.names), sheet.width)
    check_width(width)
    layout = Layout("csv", header.names, ",", width, doubtful_dot=sheet.has_decimal_comma, is_workbook=True)
    text = "unmistakable" if options.source.decimal_mark == "," or layout.doubtful_dot else ORIGINAL

    def rows(first_line: int, last_line: int | None) -> Blocks:
        padding = pl.lit(",").repeat_by(width - pl.col("width").clip(upper_bound=width)).list.join("")
        is_wanted = pl.col(LINE).is_between(first_line, last_line or pl.col(LINE))
        for block in map(pl.read_ipc, sheet.files):
            if (block := block.filter(is_wanted)).height:
                original = pl.coalesce(text, ORIGINAL) + padding
                yield block.select(LINE, pl.col(LINE).alias(PLACE), original.alias(ORIGINAL))

    return read_table(header, layout, rows, options)


def _open_book(path: Path, cleanup: ExitStack) -> Book:
    """Open a workbook in the format that its content shows, whatever its name."""
    # These bring libraries that are slow to import, and that most runs do not need.
    from rowcall.connectors.readers.workbooks.ods import Ods
    from rowcall.connectors.readers.workbooks.xls import Xls
    from rowcall.connectors.readers.workbooks.xlsx import Xlsx

    if not first_bytes(path).startswith(b"PK"):
        return Xls(path, cleanup)
    archive = cleanup.enter_context(zipfile.ZipFile(path))
    return Ods(path, archive, cleanup) if "content.xml" in archive.namelist() else Xlsx(archive)


def _chosen_sheet(book: Book, options: ReadOptions) -> tuple[str, Header]:
    headers = {
        title: choose_header(list(islice(_sample_rows(book, title), SAMPLE_ROWS)), ",", options)
        for title in _titles(book, options.source.sheet)
    }
    ranks = {title: (header.rank[0], min(sum(map(bool, header.names)), 2)) for title, header in headers.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]][1]:
        message = f"Several sheets could hold the rows ({', '.join(best)}). Name one with `sheet`."
        raise refusal("sheet_ambiguous", message)
    return best[0], headers[best[0]]


def _titles(book: Book, wanted: str | None) -> list[str]:
    sheets = book.sheets
    if wanted is None:
        return [title for title, is_visible in sheets.items() if is_visible] or list(sheets)[:1]
    if titles := [title for title in sheets if folded(title) == folded(wanted)]:
        return titles
    advice = suggestion(wanted, list(sheets))
    raise refusal("sheet_not_found", f"`sheet` is {wanted}, but the workbook has none of that name. {advice}")


def _filled_rows(book: Book, title: str) -> Iterator[pl.DataFrame]:
    """The cells of each row up to its last that is not blank, in order. A vertically merged cell is in each row."""
    merges = VerticalMerges(book.merges(title))
    is_filled, place = pl.col("text").str.contains(_NOT_BLANK), pl.col("line").cast(pl.Int64) * 2**32 + pl.col("column")
    for cells in book.cells(title):
        if not cells.select((place.diff() > 0).all()).item():
            cells = cells.unique(["line", "column"], keep="last").sort(place)
        cells = merges.repeated(cells.filter(is_filled.any().over("line")))
        last_filled = pl.when(is_filled).then("column").max().over("line")
        if (cells := cells.filter(pl.col("text") != "", pl.col("column") <= last_filled)).height:
            yield cells


def _sample_rows(book: Book, title: str) -> Iterator[SampleRow]:
    for cells in _filled_rows(book, title):
        for line, columns, texts in cells.group_by("line", maintain_order=True).agg("column", "text").iter_rows():
            by_column = dict(zip(columns, texts, strict=True))
            yield SampleRow(line, line, [by_column.get(column, "") for column in range(columns[-1] + 1)])


class _Sheet:
    """A sheet's rows, kept in temporary files, since a workbook is too slow to read twice."""

    def __init__(self, frames: Iterator[pl.DataFrame], spare: Path, header_end: int) -> None:
        self.files: list[Path] = []
        self.width, self.has_decimal_comma = 0, False
        for block in regrouped(map(_as_csv, frames), _BYTES_PER_BLOCK):
            below = block.filter(pl.col(LINE) > header_end)
            self.width = max([self.width, *below["width"].unique()])
            self.has_decimal_comma |= has_decimal_comma(below[ORIGINAL], Layout("csv").grammar)
            self.files.append(spare.with_suffix(f".{len(self.files)}"))
            block.write_ipc(self.files[-1])


def _as_csv(cells: pl.DataFrame) -> pl.DataFrame:
    """Each row as CSV, with its `width`. Any `unmistakable` text has 1.2340 for 1.234, whose dot is a decimal mark."""
    text, column = pl.col("text"), pl.col("column")
    quoted = pl.when(text.str.contains('[,"\r\n]')).then('"' + text.str.replace_all('"', '""') + '"').otherwise(text)
    commas = column - pl.when(pl.col("line") == pl.col("line").shift()).then(column.shift()).otherwise(0)
    cells = cells.with_columns(
        piece=pl.lit("").str.pad_start(commas, ",") + quoted,
        is_doubtful=pl.col("is_number") & text.str.contains(f"^{DOT_OR_THOUSAND}$"),
    )
    marked = (pl.col("piece") + pl.when("is_doubtful").then(pl.lit("0")).otherwise(pl.lit(""))).str.join("")
    return cells.group_by(pl.col("line").alias(LINE), maintain_order=True).agg(
        pl.col("piece").str.join("").alias(ORIGINAL),
        width=column.last() + 1,
        unmistakable=marked if cells["is_doubtful"].any() else pl.lit(None, pl.String),
    )
