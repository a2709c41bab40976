"""Changes as the envelopes that a webhook is sent; envelope.schema.json describes them."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl
import polars_hash

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.digests import digest
from rowcall.contracts.types.printing import as_cells

_KEY = "natural_key"


@dataclass(frozen=True)
class Envelopes:
    """What one webhook may see of a dataset."""

    dataset: Dataset
    webhook: Webhook
    salt: str

    @cached_property
    def members(self) -> dict[str, str]:
        """The payload's names, each with its column."""
        usual = [(each.name, each.name) for each in self.dataset.fields if not each.is_restricted]
        return {heading: str(self.dataset.stored_column(name)) for heading, name in self.webhook.headings or usual}

    @property
    def shows_key(self) -> bool:
        named = set(self.members.values())
        return _KEY in named or all(each.column in named for each in self.dataset.key_fields if each.is_restricted)

    @property
    def shape(self) -> str:
        """Kept with each change: a digest of what it shows, and what each heading of its own stands for."""
        aliases = {heading: name for heading, name in self.webhook.headings or () if heading != name}
        return dump_json([digest([list(self.members), self.shows_key])[-16:], aliases])

    def of(self, changes: pl.DataFrame, trace_id: str) -> pl.Series:
        """A payload has those of its members whose columns are in `changes`, which for a deletion are few."""
        rows = changes.with_columns(
            _contract_id=pl.lit(self.dataset.id),
            _schema_version=pl.lit(self.dataset.schema_version),
            _trace_id=pl.lit(trace_id),
        )
        payload = {name: self._cells(rows[column]) for name, column in self.members.items() if column in rows}
        envelope = {
            "recordId": self._cells(rows["_change_id"]),
            "contractId": self._cells(rows["_contract_id"]),
            "recordType": self._cells(rows["_record_type"]),
            "schemaVersion": self._cells(rows["_schema_version"]),
            "naturalKey": self._cells(self._keys(rows)),
            "occurredAt": self._cells(rows["occurred_at"]),
            "traceId": self._cells(rows["_trace_id"]),
            "payload": Objects.of(rows.height, payload),
        }
        return Objects.of(rows.height, envelope).text

    def _cells(self, values: pl.Series) -> Cells:
        is_json = any(each.column == values.name and each.type == "json" for each in self.dataset.fields)
        return as_cells(values, is_json)

    def _keys(self, rows: pl.DataFrame) -> pl.Series:
        """A key that may not be shown gets a stand-in, which is steady and cannot be worked out from a guess."""
        stand_in = polars_hash.concat_str(pl.lit(f"{self.salt}key:{self.dataset.id}:"), _KEY).uuidhash.uuid5()
        return rows[_KEY] if self.shows_key else rows.select(stand_in.alias(_KEY)).to_series()

    def narrowed(self, waiting: pl.DataFrame) -> pl.Series:
        """Envelopes that were made under other definitions, less what today's keep from this webhook."""
        is_older = waiting["shape"].ne_missing(self.shape)
        if not is_older.any():
            return waiting["envelope"]
        older = waiting.filter(is_older)
        allowed = {shape: self._still_allowed(shape) for shape in older["shape"].unique()}

        def narrow(text: str, shape: str, key: str) -> str:
            envelope = load_json(text)
            payload = {name: value for name, value in envelope["payload"].items() if name in allowed[shape]}
            return dump_json(envelope | {"naturalKey": key, "payload": payload})

        texts = list(map(narrow, older["envelope"], older["shape"], self._keys(older)))
        return waiting["envelope"].clone().scatter(is_older.arg_true(), texts)

    def _still_allowed(self, shape: str) -> set[str]:
        """A heading may have stood for another field then."""
        columns = set(self.members.values())
        shown = (each for each in self.dataset.fields if each.column in columns)
        names = {*self.members, *(name for each in shown for name in (each.name, each.renamed_from) if name)}
        _, aliases = load_json(shape)
        return {name for name in names if self.dataset.stored_column(aliases.get(name, name)) in columns}
