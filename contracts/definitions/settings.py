"""The workspace's settings in `rowcall.yaml`, and filling in `${NAME}` from the environment."""

import os
import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

import pydantic

from rowcall.contracts.definitions.builtin import GOVERNMENT_IDENTIFIERS, LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.definitions.source import Duration
from rowcall.contracts.errors import UsageError

IGNORED_IN_TYPES = "_-' ."
ANY_FIELD = "*"
_REFERENCE = re.compile(r"\$\{(\w+)\}")
# A query's value as signed URLs are issued: with an escape, and with nothing else that would need one.
_ENCODED = re.compile(r"(?=.*%)(%[0-9A-Fa-f]{2}|[A-Za-z0-9._~!$'()*+,;=:@/?-])+")


class Identity(Model):
    blocked: list[Text] = pydantic.Field(default_factory=list)
    """More values that never count as an identifier, such as a shared mailbox."""
    limits: dict[Text, pydantic.PositiveInt] = pydantic.Field(default_factory=dict)
    """By identifier type, how many values one entity may hold."""
    restricted: list[Text] = pydantic.Field(default_factory=list)
    """Identifier types and entity fields to keep out of the outputs."""
    prefer: dict[Text, OneOrMore[Text]] = pydantic.Field(default_factory=dict)
    """By entity field, or `"*"` for every field: the sources to take it from, best first."""

    @property
    def ranked_sources(self) -> dict[str, list[str]]:
        """For each field that has any, its own preferred sources and then those of `"*"`."""
        names = [field.name for field in built_in(LEGAL_ENTITY).fields] if self.prefer else []
        ranked = {name: [*self.prefer.get(name, ()), *self.prefer.get(ANY_FIELD, ())] for name in names}
        return {name: list(dict.fromkeys(sources)) for name, sources in ranked.items() if sources}

    @property
    def restricted_types(self) -> set[str]:
        return {comparable_type(name) for name in (*GOVERNMENT_IDENTIFIERS, *self.restricted)}


def comparable_type(id_type: str) -> str:
    """Normalize an identifier's type, so that `Tax ID` is as restricted as `tax_id`."""
    return id_type.lower().translate(dict.fromkeys(map(ord, IGNORED_IN_TYPES)))


def _schema_name(name: str) -> str:
    if not re.fullmatch(r"(?!pg_)[A-Za-z_][A-Za-z0-9_]{0,62}", name):
        raise ValueError("write up to 63 letters, digits and underscores, starting with neither a digit nor pg_")
    return name


SchemaName = Annotated[Text, pydantic.AfterValidator(_schema_name)]


class Schemas(Model):
    live: SchemaName | None = None
    """For the datasets' live tables; by default the role's current schema, which is usually `public`."""
    internal: SchemaName = "rowcall"
    """For past versions, entities and logs. It is this warehouse's alone."""
    analytics: SchemaName = "analytics"
    """For the views that analysts read."""

    @pydantic.model_validator(mode="after")
    def _are_distinct(self) -> Self:
        if len({self.live or "public", self.internal, self.analytics}) < 3:
            raise ValueError("give `live`, `internal` and `analytics` three different schemas")
        return self


class Settings(Model):
    warehouse: Text | None = None
    """A duckdb:/// or postgresql:// URL; by default a file in `.rowcall/`. ROWCALL_WAREHOUSE overrides it."""
    schemas: Schemas = pydantic.Field(default_factory=Schemas)
    """The schemas of a Postgres warehouse. With other names, one database holds several warehouses."""
    wait_for_run: Duration | None = None
    """How long a run waits for another to finish; by default, for as long as that takes."""
    wait_for_locks: Duration = timedelta(minutes=10)
    """How long a run waits for other sessions' locks on a Postgres warehouse."""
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
    """The guards against false merges of entities, and the sources that their fields come from."""

    def once_begun(self) -> "Settings":
        """The settings for a run's later turns. A short `wait_for_run` must not end a run that came first."""
        wait = None if self.wait_for_run is None else max(self.wait_for_run, self.wait_for_locks)
        return self.model_copy(update={"wait_for_run": wait})


def from_environment(value: Any) -> Any:
    """Fill in each `${NAME}` from the environment, at any depth, percent-encoded as a URL's login or query needs."""
    if isinstance(value, dict):
        return {key: from_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_environment(item) for item in value]
    return _REFERENCE.sub(_escaped_variable, value) if isinstance(value, str) else value


def _escaped_variable(reference: re.Match[str]) -> str:
    value = _variable(reference)
    before, after = reference.string[: reference.start()], reference.string[reference.end() :]
    login = re.search(r"://([^/?#]*)$", before)
    if login and re.match(r"[^/?#]*@", after):
        # A variable that is the whole login may hold `user:password`.
        is_whole = not login[1] and after.startswith("@")
        return quote(value, safe=":" if is_whole else "", errors="surrogateescape")
    if re.search(r"[?&][^?&=/]+=[^&]*$", before) and "://" in _REFERENCE.sub(_variable, before):
        return value if _ENCODED.fullmatch(value) else quote(value, safe="", errors="surrogateescape")
    return value


def _variable(reference: re.Match[str]) -> str:
    if reference[1] not in os.environ:
        raise UsageError.of("environment_variable_unset", f"The environment variable {reference[1]} is not set.")
    return os.environ[reference[1]]
