"""Has the stored entities follow a change to `identity.prefer`."""

from collections import Counter

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, metadata
from rowcall.connectors.warehouse.stores.entity_records import FIELDS
from rowcall.connectors.warehouse.stores.ledger import ledger_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.settings import Identity
from rowcall.tasks.entities import fields


def follow_preference(warehouse: Warehouse, identity: Identity, salt: str) -> list[str]:
    """Stores a changed ranking of sources, and chooses the fields afresh. Returns a note on the result."""
    if identity.ranked_sources == metadata.PREFERRED_SOURCES.read(warehouse):
        return []
    with warehouse.transaction():
        metadata.PREFERRED_SOURCES.write(warehouse, identity.ranked_sources)
        if (descriptions := entity_records.all_descriptions(warehouse)).is_empty():
            return []
        entities, by_field = _choose_afresh(warehouse, fields.contested(warehouse, descriptions), salt)
    if not entities:
        return ["`identity.prefer` has changed, and every entity keeps its fields."]
    counts = ", ".join(f"{name} in {count:,}" for name, count in by_field.most_common() if count)
    return [f"`identity.prefer` has changed, and so have the fields of {entities:,} of the entities: {counts}."]


def _choose_afresh(warehouse: Warehouse, subjects: pl.Series, salt: str) -> tuple[int, Counter[str]]:
    """Refreshes these primary ids' entities. Returns how many changed, in all and in each field."""
    ledger, total, by_field = ledger_of(warehouse, built_in(LEGAL_ENTITY)), 0, Counter[str]()
    for some in fields.entities_of(warehouse, subjects).to_frame().iter_slices(fields.ENTITIES_AT_ONCE):
        before = entity_records.entities(warehouse, some["entity"])
        after = entity_records.entities(warehouse, fields.refresh(ledger, some["entity"], salt))
        before = after.select("entity").join(before, on="entity", how="left", maintain_order="left")
        by_field.update({name: int(after[name].ne_missing(before[name]).sum()) for name in FIELDS})
        total += after.height
    return total, by_field
