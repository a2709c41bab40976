"""A file's declared closing lines, which are no rows."""

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, Blocks, Layout, Outline, UnfinishedFileError
from rowcall.contracts.definitions.source import Trailer


def without_trailer(blocks: Blocks, layout: Layout, trailer: Trailer | None, outline: Outline) -> Blocks:
    """The blocks less the trailer's lines, which are counted in the outline. A file that has none is refused."""
    if trailer is None:
        yield from blocks
        return
    whole_trailers = 0
    for block in blocks:
        is_trailer = block[ORIGINAL].str.contains(trailer.match)
        outline.trailer_lines += int(is_trailer.sum())
        whole_trailers += _count_whole(block[ORIGINAL].filter(is_trailer), layout, trailer)
        if not is_trailer.all():
            yield block.filter(~is_trailer)
    if not whole_trailers:
        lacks = "has fewer cells than its `columns`" if outline.trailer_lines else "matches no line"
        message = f"The source's `trailer` {lacks}, so the file may be cut short. Have it sent again."
        raise UnfinishedFileError.of("trailer_missing", message)


def _count_whole(lines: pl.Series, layout: Layout, trailer: Trailer) -> int:
    if trailer.columns is None or layout.format != "csv":
        return lines.len()
    return int((layout.grammar.cells(layout.grammar.standard(lines)).list.len() >= len(trailer.columns)).sum())
