"""Ends a reload: sums its files up as one entry in the log, and announces how the live records differ."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, ledger_trimming, outbox, registry, rejection_log
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.outcomes import FAILED, status_of
from rowcall.contracts.reports import BatchReport
from rowcall.tasks.batch import Batch, Reload
from rowcall.tasks.commit import empty_report, outcome_details
from rowcall.tasks.webhooks.outbox import queue_difference

_COMPARED = ["_digest", "_subject", "_parties"]


def _compared(store: RecordStore, *names: str) -> pl.DataFrame:
    """The live records' keys and these columns, with what stands for their values."""
    parties = sorted(field.primary_column for field in store.dataset.party_fields)
    rows = store.read([KEY, "_digest", "_subject", *parties, *names])
    whom = pl.struct(parties).hash().reinterpret(signed=True) if parties else pl.lit(None, pl.Int64)
    return rows.with_columns(_parties=whom).drop(parties)


@dataclass
class LiveRecords:
    """A dataset's live records before a reload: their keys, and what stands for their values."""

    dataset: Dataset
    registered: Dataset
    rows: pl.DataFrame

    @classmethod
    def of(cls, warehouse: Warehouse, dataset: Dataset) -> "LiveRecords":
        if (registered := registry.registered(warehouse).get(dataset.id)) is None:
            return cls(dataset, dataset, pl.DataFrame(schema={KEY: pl.String} | dict.fromkeys(_COMPARED, pl.Int64)))
        key_fields = [field.column for field in registered.key_fields if dataset.webhooks]
        return cls(dataset, registered, _compared(store_of(warehouse, registered), *key_fields))

    @property
    def _is_retyped(self) -> bool:
        """Whether a field has another type. Digests do not tell the text `1` from the number."""
        types = {field.name: field.type for field in self.registered.fields}
        return any(types.get(field.name, field.type) != field.type for field in self.dataset.fields)

    def _with_todays_restrictions(self) -> Dataset:
        """The dataset as it was, but with each field restricted that is now, so that no old key shows it."""
        hidden = {
            name for field in self.dataset.fields if field.is_restricted for name in (field.name, field.renamed_from)
        }
        fields = [
            field.model_copy(update={"sensitivity": "restricted"}) if field.name in hidden else field
            for field in self.registered.fields
        ]
        return self.registered.model_copy(update={"fields": fields})

    def announce_difference(self, batch: Batch, warehouse: Warehouse) -> dict[str, int]:
        """Queues for webhooks how today's live records differ from these, and counts that."""
        store = store_of(warehouse, self.dataset)
        now = _compared(store)
        gone = self.rows.join(now, on=KEY, how="anti").drop(_COMPARED)
        alike = self.rows.clear() if self._is_retyped else self.rows
        keys = now.join(alike, on=[KEY, *_COMPARED], how="anti", nulls_equal=True).select(KEY)
        changed = keys.join(self.rows, on=KEY, how="semi").height
        queue_difference(store, batch, self._with_todays_restrictions(), gone, keys[KEY])
        if self.registered.natural_key != self.dataset.natural_key:
            # An erasure could not find the values that wait under the old keys. Their deletions are enough.
            outbox.keep_last_changes(warehouse, self.dataset.id)
        return {"added": keys.height - changed, "changed": changed, "removed": gone.height}


def commit_reload(
    batch: Batch,
    warehouse: Warehouse,
    files: Sequence[BatchReport],
    before: Sequence[LiveRecords],
    remade: Sequence[str],
    note: str,
) -> BatchReport:
    """Logs the reload, given its files' reports. `remade` has the datasets whose tables are new."""
    assert isinstance(batch.mode, Reload)
    report = _summed(batch, files)
    report["notes"].append(note)
    report["rejection_reasons"] = rejection_log.reasons_of_batch(warehouse, batch.id, batch.started_at)
    if report["status"] == FAILED:
        reason = report["rejection_reasons"][0]
        raise RowcallError.of(
            "nothing_landed",
            f"Nothing was changed, since a mapping would land no row at all. `{reason['mapping']}` rejects"
            f" {reason['file']}:{reason['line']}, for one: {reason['message']}",
        )
    report["changes"] = {records.dataset.id: records.announce_difference(batch, warehouse) for records in before}
    report["definitions"] = registry.used_by(
        warehouse, list(report["mappings"]), [records.dataset for records in before]
    )
    batch_log.write_batch(warehouse, report, batch.mode.layouts, outcome_details(batch.mappings, {}))
    for records in before:
        ledger_trimming.mark_whole(store_of(warehouse, records.dataset), records.dataset.id in remade)
    return report


def _summed(batch: Batch, files: Sequence[BatchReport]) -> BatchReport:
    report = empty_report(batch)
    for part in ("mappings", "filter_reasons", "rejected_by_stage", "enrichment"):
        names = dict.fromkeys(name for file in files for name in file[part])
        report[part] = {name: _sum(file[part].get(name, {}) for file in files) for name in names}
    report["entities"] = _sum(file["entities"] for file in files)
    for file in files:
        report["warnings"] += (
            warning | {"message": f"{file['file']}: {warning['message']}"} for warning in file["warnings"]
        )
    report["status"], report["is_committed"] = status_of(report["mappings"].values()), True
    return report


def _sum(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Adds counts up, keeping the zeros."""
    total = Counter[str]()
    for some in counts:
        total.update(some)
    return dict(total)
