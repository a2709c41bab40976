"""Finds rows that repeat a key where they should not: creates of a live record, and rows that disagree."""

import polars as pl

from rowcall.connectors.warehouse.stores import identifier_graph, metadata, versions
from rowcall.connectors.warehouse.stores.ledger import ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import IN_ORDER, POSITION, item_of
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.definitions.dataset import CREATE, DELETE
from rowcall.contracts.definitions.field import PARTY_PREFIX
from rowcall.contracts.liquid.analysis import ITEM_NUMBER
from rowcall.contracts.mappings.identifiers import hash_seed, identifier_hash
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.history.stored import with_state

_LINES_NAMED = 5


def duplicate_creates(store: RecordStore, ledger: Ledger, rows: pl.DataFrame, replaced: list[int]) -> pl.DataFrame:
    """Finds the creates whose key is already live with different values, in the warehouse or from an earlier row."""
    is_create, digest, position = pl.col("_lifecycle") == CREATE, pl.col("_digest"), pl.col(POSITION)
    rows = rows.select(
        KEY, "occurred_at", "_order", "_step", "_digest", "_lifecycle", "_mapping", *_party_columns(rows)
    )
    rows = _with_parties_digested(store, with_state(store, ledger, rows.filter(is_create.any().over(KEY)), replaced))
    rows = rows.filter((position >= pl.col("_last_position")).fill_null(True)).sort(KEY, *IN_ORDER)
    resets = ~is_create
    rows = rows.with_columns(_resets=resets, _run=(resets | pl.col(KEY).ne_missing(pl.col(KEY).shift())).cum_sum())
    own_digest = pl.when(pl.col("_lifecycle") != DELETE).then(digest)
    before = pl.when("_resets").then(own_digest).otherwise("_stored_digest").first().over("_run")
    live = pl.coalesce(before, pl.when(is_create).then(digest).first(ignore_nulls=True).over("_run"))
    return rows.filter(is_create & (digest != live)).select("_order", "_step")


def _with_parties_digested(store: RecordStore, rows: pl.DataFrame) -> pl.DataFrame:
    """Mixes whom the `entity` fields name into the rows' digests and the stored ones."""
    for seed, name in enumerate(_party_columns(rows)):
        primary_ids = rows[f"_stored{name}"]
        stored = identifier_graph.with_primary_ids(store.warehouse, primary_ids.drop_nulls().unique())
        hashes = stored.select(identifier_hash(hash_seed(metadata.HASH_SALT.read(store.warehouse)))).to_series()
        sides = {"_digest": rows[name], "_stored_digest": hashes.gather(places_in(stored["primary_id"], primary_ids))}
        rows = rows.with_columns(
            pl.col(side) ^ whom.hash(seed).reinterpret(signed=True) for side, whom in sides.items()
        )
    return rows


def conflicting_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that give a `key` other values than the row before it at the same time, where neither names its type."""
    if rows["key"].n_unique() < rows.height:
        rows = rows.filter(pl.col("key").is_duplicated()).sort("key", *IN_ORDER)
    else:
        rows = rows.clear()
    is_plain = pl.col("_record_type").is_null()
    same, values = ("key", "occurred_at"), ("_digest", "_subject", *_party_columns(rows))
    return (
        rows.with_columns(earlier_line=pl.col("_line").shift())
        .filter(
            *(pl.col(name) == pl.col(name).shift() for name in same),
            pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in values),
            is_plain & is_plain.shift(),
        )
        .select("earlier_line", "_line", "_step")
    )


def conflicts_with_file(store: RecordStore, ledger: Ledger, revision: int, replayed: pl.DataFrame) -> pl.DataFrame:
    """Like `conflicting_rows`, between the rows that a replay has landed and all the others of their file."""
    keys = replayed[KEY].unique()
    stored = versions.of_keys(store, keys, keys).select(CONTENT, "_digest", *store.entity_columns, key=KEY)
    stored = stored.sort("_digest", nulls_last=True).unique(CONTENT, keep="first")
    entries = ledger.read(ledger.pages(ROWS).filter(revision=revision), stored[CONTENT])
    conflicts, lines = conflicting_rows(entries.join(stored, on=CONTENT)), replayed["_line"].implode()
    return conflicts.filter(pl.col("_line").is_in(lines) | pl.col("earlier_line").is_in(lines))


def _party_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name.startswith(PARTY_PREFIX)]


def conflict_warning(dataset: str, conflicts: pl.DataFrame) -> BatchWarning:
    first = conflicts.select("earlier_line", "_line").unique().sort("_line", "earlier_line").head(_LINES_NAMED)
    lines = ", ".join(str(one) if one == other else f"{one} and {other}" for one, other in first.rows())
    advice = "If they are different records, the key needs another field"
    if conflicts.select((item_of(pl.col("_step")) >= 0).any()).item():
        advice += f", such as one that holds `{{{{ {ITEM_NUMBER} }}}}`"
    message = (
        f"In {dataset}, a key comes again at the same time with other values ({conflicts.height:,} in all; first"
        f" at lines {lines}). The last is live, and the others are history. {advice}."
    )
    return BatchWarning(code="conflicting_keys", message=message, count=conflicts.height)
