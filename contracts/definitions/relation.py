"""A dataset's reference to the records of another, through one version of that one's read contract."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pydantic

from rowcall.contracts.definitions.model import Mistake, Mistakes, Model, OneOrMore, Text
from rowcall.contracts.errors import suggestion

if TYPE_CHECKING:
    from rowcall.contracts.definitions.dataset import Dataset


class Relation(Model):
    fields: OneOrMore[Text] = pydantic.Field(min_length=1)
    """The fields of this dataset that hold the parent's key."""
    dataset: Text
    """The parent dataset's id."""
    version: pydantic.PositiveInt
    """The version of the parent's read contract."""
    references: OneOrMore[Text] | None = None
    """The contract's key fields, in the order of `fields`; by default, in the key's own order."""


def check_relations(dataset: "Dataset", datasets: Mapping[str, "Dataset | None"]) -> Mistakes:
    """What can be told without a warehouse."""
    names = [field.name for field in dataset.fields]
    for index, relation in enumerate(dataset.relations):
        at = ("relations", index)
        for name in (name for name in relation.fields if name not in names):
            yield Mistake((*at, "fields"), "unknown_field", f"There is no field `{name}`. {suggestion(name, names)}")
        if relation.dataset not in datasets:
            message = f"There is no dataset `{relation.dataset}`. {suggestion(relation.dataset, datasets)}"
            yield Mistake((*at, "dataset"), "unknown_dataset", message)
        elif dataset.id in _ancestors(relation.dataset, datasets):
            message = f"This leads back to `{dataset.id}`, so no record could land first. Remove one relation."
            yield Mistake((*at, "dataset"), "relation_cycle", message)


def _ancestors(name: str, datasets: Mapping[str, "Dataset | None"]) -> set[str]:
    found, waiting = set[str](), {name}
    while waiting:
        found |= waiting
        waiting = {each.dataset for child in waiting if (own := datasets.get(child)) for each in own.relations} - found
    return found
