"""Warns when a batch's new links show that some identifiers are not the subject's own, but another party's."""

from collections.abc import Iterator

import polars as pl

from rowcall.contracts.checks.two_parties import ADVICE
from rowcall.contracts.reports import BatchWarning

_FEWEST_SUBJECTS, _CROWD = 10, 10
_KINDS = ["first kind", "other kind"]


def two_party_warnings(row_links: pl.DataFrame, nodes: pl.DataFrame) -> Iterator[BatchWarning]:
    """`row_links` has each new link with the `_digest` of a row that has it, and `nodes` the identifiers at the ends.

    A household shares a phone, and a person changes e-mail address. Only another party's identifier does both as a
    rule, or is common to crowds.
    """
    if row_links["other"].n_unique() == row_links.height:
        return
    kinds = nodes.select("number", kind=pl.col("id_type"))
    for end in ("first", "other"):
        row_links = row_links.join(kinds.rename({"number": end, "kind": f"{end} kind"}), on=end)
    for (first, other), links in sorted(row_links.partition_by(_KINDS, as_dict=True).items()):
        pairs = links.select("first", "other").unique()
        subjects, crowds = pairs["first"].value_counts(), pairs["other"].value_counts()["count"]
        shared = int((crowds > 1).sum())
        if subjects.height < _FEWEST_SUBJECTS or shared < 2:
            continue
        # A row may well list two phones. It is a sign only if a subject's rows differ.
        at_once = links.group_by("first", "_digest").len().group_by("first").agg(pl.col("len").max())
        varied = subjects.join(at_once, on="first").filter(pl.col("count") > pl.col("len")).height
        is_many_to_many = varied * 2 >= subjects.height and shared >= max(3, crowds.len() / 20)
        if is_many_to_many or (crowds >= _CROWD).sum() * 2 >= crowds.len():
            message = (
                f"Rows list `{first}` and `{other}` as one subject's identifiers, but they seem to be two parties':"
                f" {subjects.height:,} values of the one come with {crowds.len():,} of the other, and {shared:,} of"
                f" those with several. {ADVICE} Then backfill."
            )
            yield BatchWarning(code="identifiers_of_two_parties", message=message, count=subjects.height)
