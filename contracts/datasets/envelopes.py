"""Makes envelopes, the JSON messages that tell a webhook of changed records. envelope.schema.json describes them."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl
import polars_hash

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.printing import as_cells
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.digests import digest

_KEY = "natural_key"
MERGED_INTO, SPLIT_FROM = "mergedInto", "splitFrom"
"""Members that only some changes to entities have. A change's column of that name gives each."""


@dataclass(frozen=True)
class Envelopes:
    """Makes one webhook's envelopes, with only the fields of the dataset that it may see."""

    dataset: Dataset
    webhook: Webhook
    salt: str

    @cached_property
    def members(self) -> dict[str, str]:
        """The dataset's column for each key of the payload."""
        usual = [(field.name, field.name) for field in self.dataset.fields if not field.is_restricted]
        return {heading: str(self.dataset.stored_column(name)) for heading, name in self.webhook.headings or usual}

    @property
    def shows_key(self) -> bool:
        named = set(self.members.values())
        return _KEY in named or all(field.column in named for field in self.dataset.key_fields if field.is_restricted)

    @property
    def visibility(self) -> str:
        """JSON that records what these envelopes show: a digest of their keys, and their aliases. Stored with each."""
        aliases = {heading: name for heading, name in self.webhook.headings or () if heading != name}
        return dump_json([digest([list(self.members), self.shows_key])[-16:], aliases])

    def of(self, changes: pl.DataFrame, trace_id: str) -> pl.Series:
        """Make an envelope for each change. Its payload has only the columns in `changes`; a deletion has few."""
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
            **{name: self._cells(rows[name]) for name in (MERGED_INTO, SPLIT_FROM) if name in rows},
            "payload": Objects.of(rows.height, payload),
        }
        return Objects.of(rows.height, envelope).text

    def _cells(self, values: pl.Series) -> Cells:
        is_json = any(field.column == values.name and field.type == "json" for field in self.dataset.fields)
        return as_cells(values, is_json)

    def _keys(self, rows: pl.DataFrame) -> pl.Series:
        """The records' natural keys. A restricted one is replaced by a salted hash: stable, but not guessable."""
        stand_in = polars_hash.concat_str(pl.lit(f"{self.salt}key:{self.dataset.id}:"), _KEY).uuidhash.uuid5()
        return rows[_KEY] if self.shows_key else rows.select(stand_in.alias(_KEY)).to_series()

    def narrowed(self, waiting: pl.DataFrame) -> pl.Series:
        """The queued envelopes, without any field that the webhook is no longer allowed to see."""
        is_older = waiting["shape"].ne_missing(self.visibility)
        if not is_older.any():
            return waiting["envelope"]
        older = waiting.filter(is_older)
        allowed = {visibility: self._still_allowed(visibility) for visibility in older["shape"].unique()}

        def narrow(text: str, visibility: str, key: str, shown_key: str) -> str:
            envelope = load_json(text)
            payload = {name: value for name, value in envelope["payload"].items() if name in allowed[visibility]}
            # A hidden key stays so: it may be of restricted fields that a reload has since taken out of the key.
            shown_key = shown_key if envelope["naturalKey"] == key else envelope["naturalKey"]
            return dump_json(envelope | {"naturalKey": shown_key, "payload": payload})

        texts = list(map(narrow, older["envelope"], older["shape"], older[_KEY], self._keys(older)))
        return waiting["envelope"].clone().scatter(is_older.arg_true(), texts)

    def _still_allowed(self, visibility: str) -> set[str]:
        """The keys of an older payload that may still be sent. Each is judged by the field that it held back then."""
        columns = set(self.members.values())
        shown = (field for field in self.dataset.fields if field.column in columns)
        names = {*self.members, *(name for field in shown for name in (field.name, field.renamed_from) if name)}
        _, aliases = load_json(visibility)
        return {name for name in names if self.dataset.stored_column(aliases.get(name, name)) in columns}
