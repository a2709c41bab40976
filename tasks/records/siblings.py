"""Counts the elements of one row's array that share a key. Only the last lands, so the batch says how many did not."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.liquid.analysis import ITEM_NUMBER


def overwritten(records: pl.DataFrame) -> Counter[str]:
    """By mapping, how many elements lose to a later one with other values."""
    elements = records.lazy().filter(pl.col("_item").is_not_null(), pl.col("_lifecycle") != DELETE)
    last = pl.col("_digest").get(pl.col("_item").arg_max()).over("_mapping", "_order", KEY)
    return Counter(dict(elements.filter(pl.col("_digest") != last).group_by("_mapping").len().collect().iter_rows()))


def notes(counts: Counter[str]) -> Iterator[str]:
    for mapping, count in sorted(counts.items()):
        yield (
            f"`{mapping}` did not land {count:,} of its elements, counted as stale: a later one in the same array has"
            f" the same key and other values. To keep each, add a key field that holds `{{{{ {ITEM_NUMBER} }}}}`."
        )
