"""One entry of a dataset's `implements`."""

from typing import Any

import pydantic

from rowcall.contracts.definitions.model import Model
from rowcall.contracts.interfaces.names import Id, Reference, Version, label_of, steps_of


class Claim(Model):
    contract: Id
    """The interface's id, such as example.task."""
    version: Version
    """The interface's exact version, such as 1.0.0."""
    fields: dict[Reference, Reference]
    """For each of the interface's fields, the dataset's field that holds it."""
    binding: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Values for the interface's `binding_schema`, if it has one."""

    @property
    def label(self) -> str:
        return label_of(self.contract, self.version)

    @property
    def record_fields(self) -> list[str]:
        return list(dict.fromkeys(str(steps_of(source)[0]) for source in self.fields.values()))
