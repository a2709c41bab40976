"""The datasets that Rowcall defines itself, such as legal_entity and document, and the names that it reserves."""

from functools import cache
from typing import Any

from rowcall.contracts.definitions.dataset import Dataset

GENERIC_TABLE = "generic_table"
LEGAL_ENTITY, BENEFICIAL_OWNER, DOCUMENT = "legal_entity", "beneficial_owner", "document"
RETIRED = ("patient", "customer", "payment_account", "compliance_screening")
GOVERNMENT_IDENTIFIERS = ("ssn", "passport", "tax_id", "national_id", "drivers_license")
OWN_TABLES = (
    *("records", "legal_entities", "legal_entity_redirects", "legal_entity_identifications"),
    *("batches", "outcomes", "rejections", "freshness", "definitions", "read_contracts", "rowcall", "analytics"),
    *("batch_profiles", "batch_checks", "rejection_lines"),
)

IDENTIFICATIONS, IDENTIFIERS = "identifications", "identifiers"
_BUSINESS_IDENTIFIER = ("business_uri", "business_id_type", "business_id_number")
OWNER, CONTENT = "owner", "content"

_STRING: dict[str, Any] = {"type": "string"}
_REQUIRED = _STRING | {"required": True}
_SECRET = {"sensitivity": "restricted"}
_SCHEMAS: dict[str, tuple[list[str], dict[str, dict[str, Any]]]] = {
    LEGAL_ENTITY: (
        [],
        {
            "legal_entity_type": {"type": "enum", "values": ["individual", "business"]},
            **dict.fromkeys(("first_name", "middle_name", "last_name", "business_name"), _STRING),
            "date_of_birth": {"type": "date"},
            "email": {"type": "email"},
            "phone": _STRING,
            **dict.fromkeys(("address", "attributes"), {"type": "json"}),  # noqa: RUF024
        },
    ),
    BENEFICIAL_OWNER: (
        [OWNER, *_BUSINESS_IDENTIFIER],
        {
            OWNER: _STRING | _SECRET,
            "business_uri": _REQUIRED,
            "business_id_type": _REQUIRED,
            "business_id_number": _REQUIRED | _SECRET,
            "percentage": {"type": "decimal", "precision": 9, "scale": 6, "minimum": 0, "maximum": 100},
            "role": _STRING,
            "since": {"type": "date"},
            "business_entity_id": {"type": "entity", "required": True, "identified_by": [*_BUSINESS_IDENTIFIER]},
        },
    ),
    "message": (
        ["message_id"],
        {
            "message_id": _REQUIRED,
            "channel": _STRING,
            "direction": {"type": "enum", "values": ["inbound", "outbound"]},
            "subject": _STRING,
            "body": _STRING,
            "status": _STRING,
            "sent_at": {"type": "timestamp"},
            "attributes": {"type": "json"},
        },
    ),
    "action_log": (
        ["action_id"],
        {
            "action_id": _REQUIRED,
            "action": _REQUIRED,
            "actor": _STRING,
            "status": _STRING,
            "performed_at": {"type": "timestamp"},
            "attributes": {"type": "json"},
        },
    ),
    DOCUMENT: (
        ["document_id"],
        {
            "document_id": _REQUIRED,
            **dict.fromkeys(("title", "file_name", "content_type", "content_digest"), _STRING),
            "content_bytes": {"type": "long"},
            "attributes": {"type": "json"},
        },
    ),
}
BUILT_IN = tuple(_SCHEMAS)
RESOURCE_TYPES = (GENERIC_TABLE, *BUILT_IN)
# Keys that a template writes besides the fields, and fields that Rowcall fills in itself.
_CARRIED = {LEGAL_ENTITY: {IDENTIFICATIONS}, DOCUMENT: {CONTENT}}
_DERIVED = {BENEFICIAL_OWNER: {OWNER}, DOCUMENT: {"content_digest", "content_bytes"}}


@cache
def built_in(resource_type: str) -> Dataset:
    key, fields = _SCHEMAS[resource_type]
    declared = [{"name": name, **field} for name, field in fields.items()]
    return Dataset.model_validate({"contract_id": resource_type, "natural_key": {"fields": key}, "fields": declared})


def output_keys(dataset: Dataset) -> list[str]:
    """The keys that a template may write for a dataset."""
    derived = _DERIVED.get(dataset.id, set())
    return [field.name for field in dataset.fields if field.name not in derived] + sorted(_CARRIED.get(dataset.id, ()))


def is_keyed_by_subject(dataset: Dataset) -> bool:
    """Whether the row's subject is part of the key, as a beneficial owner is, so that even a tombstone needs one."""
    return OWNER in _DERIVED.get(dataset.id, ())
