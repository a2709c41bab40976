"""A read contract: one published version of a dataset's fields and key, which readers can rely on."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from rowcall.contracts.datasets.evolution import Evolution, type_name
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.digests import digest

ANCHOR = "record_id"
MOST_KEY_FIELDS = 8


@dataclass(frozen=True)
class ReadContract:
    dataset: str
    version: int
    fields: list[Field]
    """The dataset's fields as they were when this version was published."""
    key: list[str]
    """The names of the key's fields. Empty if the contract is anchored, which means keyed by `record_id`."""
    successors: dict[str, str]
    """Each published field's name in today's dataset, if it is still there."""
    minimum_days: int
    published_at: datetime
    superseded_at: datetime | None = None
    is_withdrawn: bool = False

    @property
    def is_active(self) -> bool:
        return self.superseded_at is None

    @property
    def view(self) -> str:
        return f"{self.dataset}_v{self.version}"

    @property
    def key_fields(self) -> list[Field]:
        return [field for name in self.key for field in self.fields if field.name == name]

    def successor(self, frozen: Field, dataset: Dataset) -> Field | None:
        """The field of today's dataset that a published field has become, through any renames."""
        return dataset.field(self.successors.get(frozen.name, ""))

    def served_from(self, frozen: Field, dataset: Dataset) -> Field | None:
        """The field that supplies a published field's values; None if it has since been removed or restricted."""
        successor = self.successor(frozen, dataset)
        return None if successor is None or successor.is_restricted else successor

    def following(self, change: Evolution) -> "ReadContract":
        """A copy of this contract whose `successors` reflect the renames and removals in `change`."""
        renamed = {old.name: new.name for old, new in change.kept}
        return replace(self, successors={name: renamed[now] for name, now in self.successors.items() if now in renamed})

    def has_drifted(self, dataset: Dataset) -> bool:
        """Whether publishing the dataset today would give other fields than this version has."""
        return schema_hash(self.fields) != schema_hash(served_fields(dataset))

    def document(self, warehouse_id: str) -> dict[str, Any]:
        return {
            "dataProductId": self.dataset,
            "workspaceId": warehouse_id,
            "contractVersion": str(self.version),
            "schemaHash": schema_hash(self.fields),
            "servePathId": self.view,
            "serveRepresentationVersion": "1",
            "fields": list(map(_described, self.fields)),
            "recordKeyFieldIds": self.key,
            "recordKeyUniqueWithinPublication": True,
            "recordKeyAnchored": not self.key,
            "permittedMatchKeySets": [self.key] if self.key else [],
            "publicationRetention": {
                "minimumDays": self.minimum_days,
                "historicalPublicationsQueryable": self.dataset != LEGAL_ENTITIES,
                "retentionHoldSupported": True,
            },
            "publishedAt": _moment(self.published_at),
            "supersededAt": self.superseded_at and _moment(self.superseded_at),
        }


def served_fields(dataset: Dataset) -> list[Field]:
    """The fields that a read contract published now would hold: those neither restricted nor deprecated."""
    return [
        field.model_copy(update={"required": field.is_never_null or field in dataset.key_fields})
        for field in dataset.fields
        if not (field.is_restricted or field.deprecated)
    ]


def schema_hash(fields: list[Field]) -> str:
    return digest(list(map(_described, fields)))


def _described(field: Field) -> dict[str, Any]:
    return {
        "fieldId": field.name,
        "name": field.column,
        "type": type_name(field),
        "nullable": not field.required,
        "sensitivity": field.sensitivity,
    }


def _moment(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
