"""`legal_entities` in the shape of a dataset, so that it can have adapters and a read contract."""

from collections.abc import Sequence
from functools import cache

import pydantic

from rowcall.contracts.definitions.adapters import Adapter
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Model
from rowcall.contracts.definitions.settings import Identity

LEGAL_ENTITIES, ENTITY_ID = "legal_entities", "legal_entity_id"


class EntitiesFile(Model):
    """The file `datasets/legal_entities.yaml`. The entities' fields and key are built in."""

    adapters: list[Adapter] = pydantic.Field(default_factory=list)
    """CSV files of the entities to write, and webhooks to post their changes to."""


class EntityDataset(Dataset):
    """The entities as their readers see them. No mapping writes it, and it has no versions."""

    @property
    def envelope_columns(self) -> Sequence[str]:
        return ()


@cache
def _key_field() -> Field:
    return Field.model_validate({"name": ENTITY_ID, "type": "uuid", "required": True})


def entity_dataset(identity: Identity, adapters: Sequence[Adapter] = ()) -> EntityDataset:
    hidden = {name.lower() for name in identity.restricted}
    fields = [
        field.model_copy(update={"sensitivity": "restricted"}) if field.name in hidden else field
        for field in built_in(LEGAL_ENTITY).fields
    ]
    # Not validated, which would take longer at each start than all the rest of this.
    return EntityDataset.model_construct(
        id=LEGAL_ENTITIES,
        natural_key=built_in(LEGAL_ENTITY).natural_key.model_copy(update={"fields": [ENTITY_ID]}),
        fields=[_key_field(), *fields],
        adapters=list(adapters),
    )
