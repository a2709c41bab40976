"""`rowcall.yaml`."""

import os
import re
from typing import Any, Literal

import pydantic

from rowcall.contracts.definitions.builtin import GOVERNMENT_IDENTIFIERS
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.errors import UsageError

IGNORED_IN_TYPES = "_-' ."


class Identity(Model):
    blocked: list[Text] = pydantic.Field(default_factory=list)
    """More values that never count as an identifier, such as a shared mailbox."""
    limits: dict[Text, pydantic.PositiveInt] = pydantic.Field(default_factory=dict)
    """By identifier type, how many values one entity may hold."""
    restricted: list[Text] = pydantic.Field(default_factory=list)
    """Identifier types and entity fields to keep out of the outputs."""

    @property
    def restricted_types(self) -> set[str]:
        return {comparable_type(name) for name in (*GOVERNMENT_IDENTIFIERS, *self.restricted)}


def comparable_type(id_type: str) -> str:
    """`Tax ID` and `driver's-license` are as restricted as `tax_id` and `drivers_license`."""
    return id_type.lower().translate(dict.fromkeys(map(ord, IGNORED_IN_TYPES)))


class Settings(Model):
    warehouse: Text | None = None
    """A duckdb:/// or postgresql:// URL; by default a file in `.rowcall/`. ROWCALL_WAREHOUSE overrides it."""
    output: Text = "out"
    """The folder for the analytics file and CSV files. ROWCALL_OUTPUT overrides it."""
    timezone: Text = "UTC"
    """For schedules, dates in file names and timestamps with no offset, such as America/New_York."""
    notify: OneOrMore[Text] = pydantic.Field(default_factory=list)
    """Where alerts go: Apprise URLs, or slugs of Prefect notification blocks."""
    notify_on: OneOrMore[Literal["completed", "completed_with_warnings", "completed_with_rejections", "failed"]] = (
        pydantic.Field(default=["completed_with_warnings", "completed_with_rejections", "failed"])
    )
    """The results of a run that send an alert."""
    dask: Text | None = None
    """A Dask scheduler's address, to map rows on its workers. ROWCALL_DASK overrides it."""
    identity: Identity = pydantic.Field(default_factory=Identity)
    """The guards against false merges of entities."""


def from_environment(value: Any) -> Any:
    """Fill in each `${NAME}`, however deep it stands."""
    if isinstance(value, dict):
        return {key: from_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_environment(item) for item in value]
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(reference: re.Match[str]) -> str:
    if reference[1] not in os.environ:
        raise UsageError.of("environment_variable_unset", f"The environment variable {reference[1]} is not set.")
    return os.environ[reference[1]]
