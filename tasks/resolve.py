"""Resolve: finds the entity of each row's first identifier. Only entities that the batch changes are regrouped."""

from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import identifier_graph
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.mappings.identifiers import ALL_PARTS, identifier_hash
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities import countries, entity_types
from rowcall.tasks.entities.resolution import Resolution, as_nodes, regroup
from rowcall.tasks.entities.two_parties import two_party_warnings
from rowcall.tasks.mapped.file import EntityRows
from rowcall.tasks.stage import stage

# Past this many, the identifiers still in doubt count as shared, which errs on the side of no merge.
_MOST_ROUNDS = 8


def shared_identifiers(warehouse: Warehouse, seed: int) -> pl.Series:
    """Returns the hashes of stored identifiers that several entities share. A row that lists one first is rejected."""
    return identifier_graph.shared(warehouse).select(identifier_hash(seed)).to_series()


class _Said(NamedTuple):
    """What a batch's rows say that bears on their entities."""

    identifier_rows: pl.DataFrame
    types: pl.DataFrame

    def without(self, firsts: pl.Series) -> "_Said":
        return _Said(self.identifier_rows.filter(~pl.col("first").is_in(firsts.implode())), self.types)


@stage("resolve")
def resolve(batch: Batch, warehouse: Warehouse, rows: EntityRows, shared: pl.Series) -> Resolution:
    """Groups the batch's identifiers into entities, and writes nothing. `shared` has the hashes known to be shared."""
    if (identifier_rows := rows.take_identifiers()) is None:
        return Resolution()
    said = _Said(identifier_rows, entity_types.said_in(rows.descriptions))
    resolution = _resolve_once(batch, warehouse, said, shared)
    if resolution.conflicts is not None:
        resolution.conflicts = _true_conflicts(batch, warehouse, said, shared, resolution.conflicts)
    return resolution


def _true_conflicts(
    batch: Batch, warehouse: Warehouse, said: _Said, shared: pl.Series, suspects: pl.Series
) -> pl.Series:
    """Narrows `suspects` to the identifiers that are still shared without the rejected rows, which link nothing."""
    confirmed = suspects.clear()

    def resolve_without(firsts: pl.Series) -> Resolution:
        return _resolve_once(batch, warehouse, said.without(firsts), pl.concat([shared, confirmed]))

    for _ in range(_MOST_ROUNDS):
        nodes = resolve_without(pl.concat([confirmed, suspects])).nodes
        still_shared = nodes.filter("is_shared").select(identifier_hash(batch.hash_seed)).to_series()
        certain = suspects.filter(suspects.is_in(still_shared.implode()))
        if certain.len() in (0, suspects.len()):
            break
        confirmed = pl.concat([confirmed, certain])
        if (remaining := resolve_without(confirmed).conflicts) is None:
            return confirmed
        suspects = remaining
    return pl.concat([confirmed, suspects])


def _resolve_once(batch: Batch, warehouse: Warehouse, said: _Said, shared: pl.Series) -> Resolution:
    """Regroups the entities that these identifier rows affect, assuming that none of the rows is rejected."""
    seen = _distinct_identifiers(said.identifier_rows)
    stored = as_nodes(identifier_graph.with_values(warehouse, seen["id_number"]))
    if (learnt := countries.learnt(warehouse, stored, seen)).height:
        stored = stored.update(learnt, on="number")
    nodes = _with_types(_numbered_nodes(batch, warehouse, seen, stored, shared), said.types)
    del seen, stored
    row_links = _links_of_rows(said.identifier_rows, nodes)
    stored_links = identifier_graph.link_ends(warehouse, nodes.filter("was_primary")["number"])
    links = row_links.unique(["first", "other"], keep="first", maintain_order=True)
    links = links.join(stored_links, on=["first", "other"], how="anti", maintain_order="left").with_columns(
        occurred_at=batch.revision.occurred_at, _order=batch.order(pl.col("line")), is_refused=False, is_new=True
    )
    is_touched = (
        pl.col("is_new")
        | (pl.col("is_primary") != pl.col("was_primary"))
        | (pl.col("is_shared") != pl.col("was_shared"))
        | pl.col(ENTITY_TYPE).ne_missing(pl.col("was_type"))
        | pl.col("number").is_in(pl.concat([links["first"], links["other"]]).implode())
    )
    touched = nodes if nodes["is_new"].all() else nodes.filter(is_touched)
    resolution = regroup(warehouse, touched, batch.settings.identity, links)
    firsts = nodes.filter("is_first").select("hash", "number", "primary_id", "entity")
    firsts = firsts.update(resolution.nodes.select("number", "entity"), on="number")
    is_conflict = pl.col("number").is_in(resolution.nodes.filter("is_shared")["number"].implode())
    if (conflicts := firsts.filter(is_conflict)).height:
        resolution.conflicts = conflicts["hash"]
    resolution.primary_ids, resolution.row_links, resolution.stored_links = (
        firsts.drop("number"),
        row_links,
        stored_links,
    )
    new_row_links = row_links.join(links, on=["first", "other"], how="semi") if stored_links.height else row_links
    resolution.countries, resolution.warnings = learnt, list(two_party_warnings(new_row_links, nodes))
    return resolution


def _distinct_identifiers(identifier_rows: pl.DataFrame) -> pl.DataFrame:
    """Returns the batch's identifiers, led by those that come first in some row."""
    firsts = identifier_rows.filter(pl.col("hash") == pl.col("first")).with_columns(is_first=True)
    others = identifier_rows.filter(pl.col("hash") != pl.col("first")).with_columns(is_first=False)
    return pl.concat([firsts, others]).filter(pl.col("hash").is_first_distinct()).drop("first", "_digest")


def _with_types(nodes: pl.DataFrame, types: pl.DataFrame) -> pl.DataFrame:
    """Gives the batch's types to the identifiers that have none. Whether it changes a stored one shows once written."""
    if types.is_empty():
        return nodes
    said = types[ENTITY_TYPE].gather(places_in(types["hash"], nodes["hash"]))
    return nodes.with_columns(pl.col(ENTITY_TYPE).fill_null(pl.when("is_first").then(said)))


def _numbered_nodes(
    batch: Batch, warehouse: Warehouse, seen: pl.DataFrame, stored: pl.DataFrame, shared: pl.Series
) -> pl.DataFrame:
    """Returns the batch's identifiers with their stored state. Gives new numbers and primary ids in the order seen."""
    stored = stored.with_columns(hash=identifier_hash(batch.hash_seed)).drop(*ALL_PARTS, "is_new")
    stored = stored.rename({"line": "first_line"})
    last_number, last_primary_id = identifier_graph.last_numbers(warehouse)
    is_new, is_new_primary = pl.col("number").is_null(), pl.col("is_first") & pl.col("primary_id").is_null()
    next_primary_id = is_new_primary.cum_sum().cast(pl.Int64) + last_primary_id
    return seen.join(stored, on="hash", how="left", maintain_order="left").with_columns(
        pl.col("number").fill_null(is_new.cum_sum().cast(pl.Int64) + last_number),
        pl.col("revision").fill_null(batch.revision.revision),
        pl.col("was_shared", "was_primary").fill_null(False),
        is_primary=pl.col("is_first") | pl.col("was_primary").fill_null(False),
        is_new=is_new,
        line=pl.coalesce("first_line", "line"),
        is_shared=pl.col("hash").is_in(shared.implode()) | pl.col("was_shared").fill_null(False),
        primary_id=pl.when(is_new_primary).then(next_primary_id).otherwise("primary_id"),
    )


def _links_of_rows(identifier_rows: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """Returns the batch's links. Each joins the numbers of a row's first identifier and another in that row."""
    numbers = nodes.select("hash", "number")
    links = identifier_rows.filter(pl.col("hash") != pl.col("first")).select(
        "line", "_digest", other="hash", first="first"
    )
    for end in ("first", "other"):
        links = links.join(numbers, left_on=end, right_on="hash", maintain_order="left")
        links = links.drop(end).rename({"number": end})
    return links
