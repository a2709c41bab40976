"""Refuses to set a revision aside, or make it stand again, where the ledger cannot do so exactly."""

from collections.abc import Collection, Iterator

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.ledger import FORGOTTEN, PARTIAL, Ledger, datasets_of, ledger_of
from rowcall.connectors.warehouse.stores.ledger_trimming import pruned_to
from rowcall.connectors.warehouse.stores.revisions import Revision, Revisions
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.errors import RowcallError


def pruned_dataset(warehouse: Warehouse, revisions: Collection[int]) -> str | None:
    """A dataset whose history has been pruned past a row of these revisions."""
    for ledger, pages in _pages(warehouse, revisions):
        horizon = pruned_to(ledger)
        if horizon and pages.filter(ledger.positions.time("first_at", "first_order") <= horizon).height:
            return ledger.dataset
    return None


def check_revert(revisions: Revisions, revision: Revision) -> None:
    warehouse, number = revisions.warehouse, revision.revision
    if dataset := pruned_dataset(warehouse, [number]):
        message = f"{revision.file} cannot be reverted: the history of {dataset} has been pruned past it."
        raise RowcallError.of("history_pruned", f"{message} Load a newer file with the right values instead.")
    if not revision.is_of_format_1(warehouse):
        return
    # Format 1 noted no row that only said the same again, so nothing tells what would stand without this file.
    partial = {other for ledger, _ in _pages(warehouse, [number]) for other in ledger.pages(PARTIAL)["revision"]}
    known_in_part = (revisions.by_number[other] for other in sorted(partial))
    if unknown := [other for other in known_in_part if other.is_of_format_1(warehouse)]:
        raise RowcallError.of(
            "loaded_in_format_1",
            f"{revision.file} cannot be reverted exactly yet: Rowcall 0.1.0 loaded it, and did not note all that it"
            f" and the files around it said ({len(unknown):,} in all, from {unknown[0].file})."
            f" {_how_to_make_known(revisions, unknown)}",
        )


def _how_to_make_known(revisions: Revisions, unknown: list[Revision]) -> str:
    again = f"`rowcall ingest {' '.join(dict.fromkeys(other.source for other in unknown))} --again`"
    instead = "load a newer file with the right values instead."
    if overwritten := [other for other in unknown if revisions.last(other.source, other.file) != other]:
        return (
            f"An earlier content of {overwritten[0].file} is gone. If the later one replaces it in full, set"
            f" `resent: corrects` on the source and run {again}, which withdraws what only the earlier one said."
            f" If not, {instead}"
        )
    return f"Read them again with {again}, and then revert it. If some are gone, {instead}"


def check_restore(warehouse: Warehouse, revision: Revision, remedy: str) -> None:
    number = revision.revision
    forgotten = (ledger.dataset for ledger, pages in _pages(warehouse, [number]) if FORGOTTEN in pages["kind"])
    if dataset := next(forgotten, None) or pruned_dataset(warehouse, [number]):
        message = f"What {revision.file} said before cannot stand again: {dataset} has been pruned or made anew since."
        raise RowcallError.of("history_pruned", f"{message} {remedy}")


def _pages(warehouse: Warehouse, revisions: Collection[int]) -> Iterator[tuple[Ledger, pl.DataFrame]]:
    """Each ledger that has pages of these revisions, with those pages."""
    datasets = registry.registered(warehouse) | {LEGAL_ENTITY: built_in(LEGAL_ENTITY)}
    for name in datasets_of(warehouse, revisions):
        ledger = ledger_of(warehouse, datasets[name])
        yield ledger, ledger.with_set_aside().headers.filter(pl.col("revision").is_in(list(revisions)))
