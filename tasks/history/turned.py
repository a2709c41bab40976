"""Finds the keys to fold again when revisions are set aside, or stand again."""

import polars as pl

from rowcall.connectors.warehouse.stores import versions
from rowcall.connectors.warehouse.stores.ledger import PARENTS, ROWS, SPARED
from rowcall.connectors.warehouse.stores.ledger_pages import key_hash
from rowcall.connectors.warehouse.stores.positions import POSITION
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.tasks.history.batch_listings import BatchListings
from rowcall.tasks.history.removals import SCOPES


def keys_to_refold(listings: BatchListings) -> pl.Series:
    """The keys whose versions may differ once the ledger's turned pages count the other way."""
    store, ledger = listings.store, listings.ledger
    if ledger.turned.is_empty():
        return pl.Series(KEY, [], pl.String)
    if listings.is_closed and SPARED in ledger.turned["kind"]:
        return versions.all_keys(store)
    keys = [
        versions.keys_begun_in(
            store, {*ledger.positions.turned, listings.number} if listings.is_closed else ledger.positions.turned
        )
    ]
    # Then an entry that begins no version only says again what its key had, and nothing else depends on it.
    is_plain = listings.has_one_scope and not listings.needs_all_entries
    is_plain &= not (ledger.positions.ignores_row_times or (listings.is_closed and listings.is_part))
    if not is_plain:
        keys.append(versions.keys_with(store, ledger.contents(ledger.turned.filter(kind=ROWS))))
    if (returning := ledger.turned.join(ledger.set_aside, on="page", how="anti")).height:
        keys += _touched_by(listings, returning, is_plain)
    return pl.concat(keys).unique()


def _touched_by(listings: BatchListings, pages: pl.DataFrame, is_plain: bool) -> list[pl.Series]:
    """The keys that these pages, which stand again, may change or remove."""
    store, ledger = listings.store, listings.ledger
    contents = ledger.contents(pages.filter(kind=ROWS))
    live = store.read([KEY, CONTENT, "occurred_at", "_order"]).with_columns(ledger.positions.of_rows())
    is_said_again = pl.col(CONTENT).is_in(contents.implode()) & (pl.col(POSITION) < pl.lit(pages["first"]).min())
    settled = live.filter(is_said_again & is_plain)
    keys = [versions.keys_with(store, contents.filter(~contents.is_in(settled[CONTENT].implode())))]
    if pages["kind"].is_in(list(SCOPES)).any():
        keys.append(versions.all_keys(store).to_frame().join(settled, on=KEY, how="anti")[KEY])
    if (parents := ledger.contents(pages.filter(kind=PARENTS))).len():
        is_listed = key_hash("_parent", listings.batch.hash_seed).is_in(parents.implode())
        keys.append(versions.parents_and_keys(store).filter(is_listed)[KEY])
    return keys
