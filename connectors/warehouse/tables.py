"""Rowcall's own tables. A change to any of them needs a step in `formats`."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Integer, LargeBinary, Text

from rowcall.connectors.warehouse.sqltypes import JSON, TIMESTAMP, UUID, sql_type
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.outcomes import COUNTS, ENTITY_COUNTS

SCHEMA, ANALYTICS = "rowcall", "analytics"
METADATA = sa.MetaData(schema=SCHEMA)
CONTENT, CHANGE = "_content_id", "_change"
"""The columns by which the ledger refers to a row's values, and the change log to its last change."""


def _table(name: str, key: str = "", /, **columns: Any) -> sa.Table:
    typed = (sa.Column(column, kind) for column, kind in columns.items())
    return sa.Table(name, METADATA, *typed, info={"keys": [key.split(", ")] if key else []})


def keys_of(table: sa.Table) -> list[list[str]]:
    """The sets of columns that are unique, the primary one first. Only Postgres builds and enforces them."""
    return list(table.info.get("keys", []))


ENTITY_FIELDS = {field.column: sql_type(field) for field in built_in(LEGAL_ENTITY).fields}

META = _table("meta", "name", name=Text, value=Text)
DEFINITIONS = _table(
    "definitions",
    "kind, id, version",
    kind=Text,
    id=Text,
    version=Integer,
    dataset=Text,
    digest=Text,
    definition=Text,
    registered_at=TIMESTAMP,
)
READ_CONTRACTS = _table(
    "read_contracts",
    "dataset, version",
    dataset=Text,
    version=Integer,
    fields=Text,
    key=Text,
    successors=Text,
    minimum_days=Integer,
    published_at=TIMESTAMP,
    superseded_at=TIMESTAMP,
    is_withdrawn=Boolean,
)
RESTRICTED_TYPES = _table("restricted_types", id_type=Text, dataset=Text, field=Text)
RESTATED = _table("restated", dataset=Text, record_id=UUID)
ERASURES = _table("erasures", fingerprint=Text, made_by=Text, made_at=TIMESTAMP)
HOLDS = _table(
    "holds", id=Integer, dataset=Text, reason=Text, placed_by=Text, placed_at=TIMESTAMP, released_at=TIMESTAMP
)

REVISIONS = _table(
    "revisions",
    "revision",
    revision=Integer,
    source=Text,
    file=Text,
    digest=Text,
    fingerprint=Text,
    arrived_at=TIMESTAMP,
    occurred_at=TIMESTAMP,
    state=Text,
)
BATCHES = _table(
    "batches",
    "number",
    number=Integer,
    batch_id=UUID,
    run_id=UUID,
    kind=Text,
    source=Text,
    file=Text,
    revision=Integer,
    status=Text,
    is_committed=Boolean,
    started_at=TIMESTAMP,
    finished_at=TIMESTAMP,
    errors=JSON,
    notes=JSON,
    definitions=JSON,
    enrichment=JSON,
    **dict.fromkeys(ENTITY_COUNTS, BigInteger),
    layout=Text,
    warnings=JSON,
    changes=JSON,
)
OUTCOMES = _table(
    "outcomes",
    "batch_id, mapping",
    batch_id=UUID,
    mapping=Text,
    dataset=Text,
    **dict.fromkeys(COUNTS, BigInteger),
    filter_reasons=JSON,
    rejected_by_stage=JSON,
    mapping_checksum=Text,
    schema_version=Integer,
    steady_keys=Text,
)
PROFILES = _table(
    "batch_profiles",
    "batch_id, mapping, field",
    batch_id=UUID,
    mapping=Text,
    dataset=Text,
    field=Text,
    records=BigInteger,
    blanks=BigInteger,
)
CHECKS = _table(
    "batch_checks",
    "batch_id, number",
    batch_id=UUID,
    number=Integer,
    code=Text,
    measure=Text,
    subject=Text,
    measured=sa.Double,
    exact=Text,
    result=Text,
    message=Text,
)
REJECTIONS = _table(
    "rejections",
    "number",
    number=BigInteger,
    batch_id=UUID,
    revision=Integer,
    source=Text,
    file=Text,
    line=BigInteger,
    place=BigInteger,
    item=Integer,
    occurred_at=TIMESTAMP,
    mapping=Text,
    dataset=Text,
    natural_key=Text,
    stage=Text,
    code=Text,
    message=Text,
    errors=JSON,
    # Bytes, since Postgres' text cannot hold a NUL.
    original=LargeBinary,
    # Of a webhook's change, as in the outbox.
    shape=Text,
    status=Text,
    attempt_count=Integer,
    quarantined_at=TIMESTAMP,
    replayed_at=TIMESTAMP,
    closed_at=TIMESTAMP,
    # The revision whose load superseded it.
    superseded_by=Integer,
    # Of the line that opened the rejection.
    first_number=BigInteger,
    first_seen_at=TIMESTAMP,
    _change=BigInteger,
)
OUTBOX = _table(
    "outbox",
    number=BigInteger,
    adapter=Text,
    dataset=Text,
    natural_key=Text,
    envelope=Text,
    # What the webhook could see when the envelope was made.
    shape=Text,
    attempt_count=Integer,
    due_at=TIMESTAMP,
    **{name: REJECTIONS.c[name].type for name in ("batch_id", "revision", "source", "file", "line", "occurred_at")},
)

# A page of entries; see `stores/ledger.py`. Its first and last entries are those at the lowest and highest position.
LEDGER = _table(
    "ledger",
    "dataset, page",
    dataset=Text,
    page=BigInteger,
    kind=Text,
    revision=Integer,
    mapping=Text,
    record_type=Text,
    is_partial=Boolean,
    entry_count=BigInteger,
    first_at=TIMESTAMP,
    first_order=BigInteger,
    last_at=TIMESTAMP,
    last_order=BigInteger,
)
# A page's bytes, in small parts. DuckDB would read and rewrite large values along with all their neighbours.
LEDGER_PARTS = _table(
    "ledger_parts", "dataset, page, part", dataset=Text, page=BigInteger, part=Integer, entries=LargeBinary
)
LEDGER_PARTS.c.entries.info["is_compressed"] = True
CHANGES = _table("changes", "number", number=BigInteger, token=Text, scope=Text, is_whole=Boolean)

# `lead` is the primary id: it numbers, by age, the identifiers that have come first in a row. `entity` is the oldest
# primary id of the identifier's entity. `is_primary` says that a standing row still lists it first. One that no row
# lists any more has no entity, and stays so that its ids and rules hold if it comes back. `legal_entity_type` is what
# the rows that list it first say.
IDENTIFIERS = _table(
    "identifiers",
    "number",
    number=BigInteger,
    uri=Text,
    id_type=Text,
    id_number=Text,
    lead=BigInteger,
    entity=BigInteger,
    is_shared=Boolean,
    revision=Integer,
    line=BigInteger,
    country=Text,
    legal_entity_type=Text,
    is_primary=Boolean,
    _change=BigInteger,
)
# A link stands once for each description that has it, at that description's first position.
LINKS = _table(
    "links",
    first=BigInteger,
    other=BigInteger,
    is_refused=Boolean,
    _content_id=BigInteger,
    occurred_at=TIMESTAMP,
    _order=BigInteger,
    _line=BigInteger,
)
ENTITY_RULES = _table(
    "entity_rules",
    number=Integer,
    kind=Text,
    one_side=Text,
    other_side=Text,
    reason=Text,
    made_by=Text,
    made_at=TIMESTAMP,
    is_active=Boolean,
    set_number=Integer,
    # Of a suggestion that was accepted for it.
    probability=sa.Double,
    overruled_by=Integer,
    undone_by=Text,
    undone_at=TIMESTAMP,
)
# The descriptions: each distinct thing that a standing row says of a primary id, at the first position that says it.
# `_is_record` is false for MDM input, and null for MDM input that has only identifiers.
ENTITY_RECORDS = _table(
    "entity_records",
    _subject=BigInteger,
    _digest=BigInteger,
    _is_record=Boolean,
    _mapping=Text,
    occurred_at=TIMESTAMP,
    _order=BigInteger,
    _line=BigInteger,
    **ENTITY_FIELDS,
    _content_id=BigInteger,
)
# The descriptions and links that only set-aside revisions have, kept for when one of those stands again.
SHELVED_DESCRIPTIONS = _table("shelved_descriptions", **{column.name: column.type for column in ENTITY_RECORDS.c})
SHELVED_LINKS = _table("shelved_links", **{column.name: column.type for column in LINKS.c})
ENTITIES = _table("entities", "entity", entity=BigInteger, legal_entity_id=UUID, **ENTITY_FIELDS, _change=BigInteger)
REDIRECTS = _table("redirects", "lead", lead=BigInteger, merged_id=UUID, legal_entity_id=UUID)
# Each primary id's entity when changes were last queued for the entities' webhooks. Empty if they have none.
QUEUED_ENTITIES = _table("queued_entities", "lead", lead=BigInteger, entity=BigInteger)
ANSWERS = _table("answers", input=Text, agent=Text, question=Text, answer=Text, answered_at=TIMESTAMP)
# A link has either a fingerprint, or the revision and place of a row that may have none.
ANSWER_SUBJECTS = _table("answer_subjects", input=Text, fingerprint=Text, revision=Integer, place=BigInteger)
CONTENTS = _table("contents", digest=Text, content=LargeBinary)

INDEXES: list[tuple[sa.Column[Any], sa.ColumnElement[bool] | None]] = [
    (REJECTIONS.c.number, None),
    (REJECTIONS.c.revision, None),
    (IDENTIFIERS.c.id_number, None),
    (IDENTIFIERS.c.entity, None),
    (IDENTIFIERS.c.number, IDENTIFIERS.c.is_shared),
    (LINKS.c.first, None),
    (ENTITY_RECORDS.c["_subject"], None),
    (ENTITIES.c.entity, None),
    (CONTENTS.c.digest, None),
]


def rejection_count() -> sa.ColumnElement[int]:
    """Counts rejections, however many lines each has."""
    return sa.func.count(REJECTIONS.c.first_number.distinct())
