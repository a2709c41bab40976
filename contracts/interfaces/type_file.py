"""An `mdbase.type` file: a dataset declared by JSON Schema."""

from typing import Annotated, Any, Literal

import pydantic

from rowcall.contracts.interfaces.claim import Claim
from rowcall.contracts.interfaces.names import Reference, spelled
from rowcall.contracts.interfaces.portable import Filled, Portable, Wrapper

EXTENSION = "x-rowcall"
Map = dict[str, Any]
Name = Annotated[str, spelled("[A-Za-z][A-Za-z0-9_-]{0,127}", "a letter, then letters, digits, `_` and `-`")]


class Match(Portable):
    path_glob: Any = None
    fields_present: list[Reference] | None = pydantic.Field(default=None, min_length=1)
    where: dict[Reference, Any] | None = pydantic.Field(default=None, min_length=1)
    expr: Map | None = None


class Collection(Portable):
    takes_extensions = True

    read_defaults: Map = pydantic.Field(default_factory=dict)
    display: Map | None = None
    links: dict[Reference, Map] | None = None
    unique: list[Map] | None = None
    path: Map | None = None
    projections: dict[str, Map] | None = None


class Lifecycle(Portable):
    on_create: Any = None
    on_update: Any = None
    on_delete: Any = None
    on_rename: Any = None


class Extension(Portable):
    """The keys of a dataset's file that JSON Schema has no place for. They are checked as that dataset's."""

    model_config = pydantic.ConfigDict(extra="allow")

    fields: dict[Filled, Map] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, given: Any) -> Any:
        return given


class TypeFile(Portable):
    takes_extensions = True

    kind: Literal["mdbase.type"]
    name: Name
    version: int = pydantic.Field(default=1, ge=1)
    description: str | None = None
    match: Match | None = None
    json_schema: Wrapper = pydantic.Field(alias="schema")
    collection: Collection = pydantic.Field(default_factory=Collection)
    lifecycle: Lifecycle | None = None
    migrations: list[Map] | None = None
    implements: list[Claim] | None = pydantic.Field(default=None, min_length=1)
    extension: Extension = pydantic.Field(default_factory=Extension, alias="x-rowcall")
