"""Decides whether a quote that spans lines is one multi-line cell, or an unclosed quote that swallowed later rows.

Both are valid CSV, so it counts as one cell unless its lines look like rows. With strong evidence the lines are read
as separate rows; with weaker evidence they are rejected together.
"""

import polars as pl

from rowcall.connectors.readers.block import Layout
from rowcall.connectors.readers.csv_grammar import Grammar

IS_DOUBTFUL, IS_ROWS = "is_doubtful", "is_rows"
# With this many separators, lines are unlikely to look like whole rows by chance.
_TELLING_SEPARATORS = 20


def judge_spans(spans: pl.Series, following: pl.Series | None, layout: Layout) -> pl.DataFrame:
    """Judge each span of lines: `IS_ROWS` if it is surely several rows, and `IS_DOUBTFUL` if it may be.

    `following` holds the line after each span, where that is known.
    """
    grammar = layout.grammar
    frame = spans.to_frame("text").with_columns(following=pl.lit(following, pl.String)).with_row_index("span")
    frame = frame.with_columns(is_whole=pl.col("text").str.contains(grammar.whole_row))
    seen = _evidence(_lines(_suspects(frame, grammar, layout.is_padded), grammar), grammar, layout.is_padded)
    alike, later, is_whole = pl.col("alike"), pl.col("later"), pl.col("is_whole")
    separators = alike * (grammar.width - 1)
    # One row-like last line is weak evidence: a row whose first cell spans lines also ends in one.
    is_plausible = (alike * 2 >= later) & (pl.col("starts_whole") | (alike > 1)) & (separators > 0)
    is_doubtful = is_plausible & ((separators > 2) | (alike > 1) | pl.col("has_id") | pl.col("ends_in_inches"))
    is_rows = ~is_whole | (is_plausible & (pl.col("ids_ascend") | (separators >= _TELLING_SEPARATORS)))
    return frame.join(seen, on="span", how="left", maintain_order="left").select(
        is_doubtful.fill_null(False).alias(IS_DOUBTFUL), (later.is_not_null() & is_rows).alias(IS_ROWS)
    )


def _suspects(spans: pl.DataFrame, grammar: Grammar, is_padded: bool) -> pl.DataFrame:
    """Keep the spans with enough separators for half their lines to be rows. One followed by a space is not counted."""
    text = pl.col("text")
    separators = text.str.count_matches(grammar.separator + ("" if is_padded else "(?:[^ ]|$)"))
    breaks = text.str.count_matches("[\r\n][^\r\n]")
    # The count may be half the true one, since a match also takes the next character, which may be a separator.
    return spans.filter(~pl.col("is_whole") | (separators * 4 >= breaks * (grammar.width - 1)))


def _lines(spans: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    """The lines of those spans in which some line after the first is a whole row."""
    lines = spans.select("span", "following", line=pl.col("text").str.extract_all("[^\r\n]+")).explode("line")
    is_row = ~pl.col("span").is_first_distinct() & pl.col("line").str.contains(grammar.whole_row)
    # A line whose first cell ends in a quote, as in `Leeds",5`, is the end of a cell of several lines.
    ends_a_cell = pl.col("line").str.contains(f'^[^"{grammar.separator}]+" *{grammar.separator}')
    lines = lines.with_columns(is_row=is_row & ~ends_a_cell)
    return lines.filter(pl.col("span").is_in(lines["span"].filter(lines["is_row"]).implode()))


def _evidence(lines: pl.DataFrame, grammar: Grammar, is_padded: bool) -> pl.DataFrame:
    """For each span, count its `later` lines and those `alike` to the first, and gather other signs that it is rows."""
    line, start = pl.col("line"), pl.col("start")
    lines = lines.with_columns(
        start=line.str.split(grammar.delimiter).list.first(),
        following=pl.col("following").str.split(grammar.delimiter).list.first(),
        is_prose=line.str.contains(f"{grammar.separator} ") & (not is_padded),
    ).with_columns(look=_character_kinds(start), order=_sortable(start))
    is_alike = pl.col("is_row") & ~pl.col("is_prose") & (pl.col("look") == pl.col("look").first())
    has_id, order, following = start.first().str.contains(r"\d"), pl.col("order"), pl.col("following").first()
    goes_on = (_sortable(following) > order.last()) & (_character_kinds(following) == pl.col("look").first())
    return lines.group_by("span").agg(
        later=pl.len() - 1,
        alike=is_alike.sum(),
        starts_whole=line.first().str.count_matches(grammar.separator) >= grammar.width - 1,
        has_id=has_id,
        ids_ascend=has_id & (order > order.shift()).all() & goes_on.fill_null(False),
        ends_in_inches=line.last().str.contains(r'\d"'),
    )


def _character_kinds(cell: pl.Expr) -> pl.Expr:
    return pl.concat_str(cell.str.contains(kind) for kind in (r"\d", r"\pL", r"\S \S", '^"'))


def _sortable(cell: pl.Expr) -> pl.Expr:
    return cell.str.pad_start(40, "0")
