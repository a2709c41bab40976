"""Reads a dataset's records through one version of its read contract, or says why they no longer fit it."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, publications, registry
from rowcall.connectors.warehouse.stores.history import AsOf, RecordsAsOf
from rowcall.connectors.warehouse.stores.served import served_store
from rowcall.contracts.datasets.evolution import type_name
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import EntityDataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.types import conversion
from rowcall.tasks.read_contracts.publishing import check_key

log = logging.getLogger("rowcall")


@dataclass(frozen=True)
class Request:
    """What a reader asks for. With no `version` it gets the active one; `as_of` is a batch's id or a time."""

    dataset: str
    version: int | None
    allow_stale: bool
    as_of: date | str | None


def find_contract(warehouse: Warehouse, name: str, version: int | None) -> ReadContract:
    """One version of a dataset's read contract, or with no `version` the active one."""
    versions = publications.readable_versions(warehouse, name)
    if not versions:
        raise UsageError.of("not_found", f"`{name}` has no active read contract. Run `rowcall publish {name}`.")
    for contract in versions:
        if contract.version == version or (version is None and contract.is_active):
            return contract
    raise UsageError.of("not_found", f"`{name}` has no version {version}. The active one is {versions[-1].version}.")


def serve(
    warehouse: Warehouse, request: Request, timezone: str, declared: Dataset | None
) -> tuple[ReadContract, Iterator[pl.DataFrame]]:
    """Checks the records against the read contract. Returns the contract, and the records in one or more blocks.

    `declared` is the dataset as its file has it now, which no run may have registered yet.
    """
    contract = find_contract(warehouse, name := request.dataset, request.version)
    if not contract.is_active:
        active = find_contract(warehouse, name, None)
        stale = f"Version {contract.version} of {name} is stale: the active one is {active.version}."
        if not request.allow_stale:
            raise RowcallError.of("read_contract_stale", f"{stale} Move to it, or read this one with `--allow-stale`.")
        log.warning("%s", stale)
    if not isinstance(dataset := declared, EntityDataset):
        dataset = _with_restrictions(registry.registered(warehouse)[name], declared)
    elif request.as_of is not None:
        raise UsageError.of("bad_request", f"Entities keep no history, so {name} cannot be read `--as-of` anything.")
    records = RecordsAsOf(served_store(warehouse, dataset), _parse_as_of(warehouse, request.as_of, timezone))
    _check_values(records, contract)
    key = list(filter(None, (contract.successor(field, dataset) for field in contract.key_fields)))
    if len(key) == len(contract.key):
        check_key(records, key, "Correct the records, or publish with another `--key`.")
    return contract, records.read_through(contract, key)


def _with_restrictions(registered: Dataset, declared: Dataset | None) -> Dataset:
    """Returns `registered` with the fields that `declared` restricts also restricted, without waiting for a run."""
    restricted = [field for field in (declared or registered).fields if field.is_restricted]
    hidden = {name for field in restricted for name in (field.name, field.renamed_from)}
    fields = [
        field.model_copy(update={"sensitivity": "restricted"}) if field.name in hidden else field
        for field in registered.fields
    ]
    return registered.model_copy(update={"fields": fields})


def _parse_as_of(warehouse: Warehouse, as_of: date | str | None, timezone: str) -> AsOf:
    if as_of is None:
        return None
    as_of = as_of if isinstance(as_of, str) else as_of.isoformat()
    moment: AsOf = conversion.literal(as_of, Field(name="as_of", type="timestamp"), timezone).values.item()
    if re.fullmatch(r"[0-9a-f]{8}[-0-9a-f]*", as_of.strip().lower()):
        try:
            batch_ids = pl.Series([batch_log.full_id(warehouse, as_of)])
            return int(batch_log.batch_numbers(warehouse, batch_ids)["_batch"].item())
        except UsageError:
            # Eight digits that start no batch's id may be a date.
            if moment is None:
                raise
    if moment is None:
        message = "`--as-of` takes a batch's id, or its first 8 characters, or a time such as 2026-03-01T12:00:00Z."
        raise UsageError.of("bad_request", message)
    return moment


def _check_values(records: RecordsAsOf, contract: ReadContract) -> None:
    """Raises if a record has a value, or lacks one, in a way that the published version does not allow."""
    counts: dict[str, int] = {}
    for field in contract.fields:
        if (current := contract.served_from(field, records.dataset)) is None:
            log.warning("`%s` has been removed or restricted since, so it is served as null", field.name)
            continue
        counts[f"`{field.name}` is {type_name(field)}, too narrow for"] = records.count_too_wide(field, current)
        if field.required and not (current.required or current in records.dataset.key_fields):
            counts[f"`{field.name}` is never null, but is so in"] = records.count_blank([current])
    for cause, count in counts.items():
        if count:
            advice = f"Run `rowcall publish {contract.dataset}`." if contract.is_active else "Read a newer version."
            message = f"In version {contract.version}, {cause} {count:,} of the records. {advice}"
            raise RowcallError.of("read_contract_outgrown", message)
