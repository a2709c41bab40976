"""Reads an `mdbase.type` file in `_types/`, which declares a dataset by JSON Schema."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import pydantic

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, Location
from rowcall.contracts.definitions.implements import ImplementsEntry, Reference, matching
from rowcall.contracts.definitions.model import Mistake, Mistakes, snake_case
from rowcall.contracts.errors import Problem, suggestion
from rowcall.contracts.interfaces.portable import NonEmpty, Portable, SchemaSource, has_digest
from rowcall.contracts.interfaces.records import Record
from rowcall.contracts.interfaces.type_fields import fields_of
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.validator import Validator

EXTENSION = "x-rowcall"
Map = dict[str, Any]
Name = Annotated[str, matching("[A-Za-z][A-Za-z0-9_-]{0,127}", "a letter, then letters, digits, `_` and `-`")]
_IN_THE_DIGEST = ("name", "version", "match", "collection", "lifecycle")
_NOT_ACTED_ON = {
    ("lifecycle",): "Write those values in a mapping",
    ("migrations",): f"Raise `version`, and name a renamed field in `{EXTENSION}.fields`",
    ("collection", "unique"): f"Make those fields the `natural_key` under `{EXTENSION}`",
    ("collection", "projections"): "Write those values in a mapping",
}
_RENAMED: dict[Location, str] = {(): "name", ("fields",): "schema", ("schema_version",): "version"}
# Messages about a dataset, in the words of a type's file.
_REWORDED = {
    "A dataset's id is its file name, and may": "A type's name may",
    "Rename the file": "Change `name`",
    "`schema_version": "`version",
}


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
    """The `x-rowcall` section: dataset keys that JSON Schema cannot express. They are checked later, as a dataset's."""

    model_config = pydantic.ConfigDict(extra="allow")

    fields: dict[NonEmpty, Map] = pydantic.Field(default_factory=dict)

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
    json_schema: SchemaSource = pydantic.Field(alias="schema")
    collection: Collection = pydantic.Field(default_factory=Collection)
    lifecycle: Lifecycle | None = None
    migrations: list[Map] | None = None
    implements: list[ImplementsEntry] | None = pydantic.Field(default=None, min_length=1)
    extension: Extension = pydantic.Field(default_factory=Extension, alias="x-rowcall")


class SchemaDataset(Dataset):
    """A dataset declared by JSON Schema. Each of its records must also meet that schema as a whole."""

    json_schema: Any = pydantic.Field(default=None, exclude=True)

    def violations(self, values: pl.DataFrame) -> Iterator[tuple[pl.Series, str | None, str]]:
        record = Record.of_fields(self.fields, values).with_nulls(SchemaInfo.of(self.json_schema).nullable_required)
        for violation in Validator(self.json_schema).violations(record):
            message = f"{violation.subject} {violation.rule} in the type's schema"
            yield violation.rows, next(iter(violation.path), None), message


@dataclass
class TypeDocument(Document):
    """A type's file. It reports a mistake in the derived dataset at the place in the file that it came from."""

    portable_type: dict[str, Any] = field(default_factory=dict)
    _names: list[str] | None = None
    _overridden: set[str] = field(default_factory=set)

    def problem(self, mistake: Mistake) -> Problem:
        if self._names is None:
            return super().problem(mistake)
        message = mistake.message
        for old, new in _REWORDED.items():
            message = message.replace(old, new)
        return super().problem(replace(mistake, path=self._place(mistake.path, self._names), message=message))

    def _place(self, path: Location, names: list[str]) -> Location:
        match path:
            case ("fields", int(index), *rest):
                if names[index] in self._overridden:
                    return EXTENSION, "fields", names[index], *rest
                if rest == ["default"]:
                    return "collection", "read_defaults", names[index]
                return "schema", "value", "properties", names[index]
        if path in _RENAMED:
            return (_RENAMED[path],)
        return path if path[0] in ("implements", "description") else (EXTENSION, *path)

    def dataset(self, root: Path) -> Dataset | None:
        declared = self.parse(TypeFile)
        schema = declared and declared.json_schema.resolved(root, self, ("schema",))
        if declared is None or schema is None or not has_digest(self.content, self):
            return None
        self.portable_type = {key: self.content[key] for key in _IN_THE_DIGEST if key in self.content}
        # As if it were inline, so that the digest follows a referenced file's content rather than its path.
        self.portable_type["schema"] = {"dialect": declared.json_schema.dialect, "value": schema}
        self.report(*_check_names(declared, SchemaInfo.of(schema)))
        if self.problems:
            return None
        content = _as_dataset(declared, schema)
        self._names, self._overridden = [field["name"] for field in content["fields"]], set(declared.extension.fields)
        # The copy shares this document's list of problems.
        dataset = replace(self, content=content).parse(Dataset, declared.name)
        return dataset and SchemaDataset.model_construct(dataset.model_fields_set, **dict(dataset), json_schema=schema)

    def warnings(self) -> Iterator[Problem]:
        for path, advice in _NOT_ACTED_ON.items():
            if (self.content if len(path) == 1 else self.content.get(path[0], {})).get(path[-1]):
                message = f"Rowcall does not act on `{path[-1]}`. {advice}."
                yield Document.problem(self, Mistake(path, "not_acted_on", message))


def _check_names(declared: TypeFile, info: SchemaInfo) -> Mistakes:
    for key in declared.extension.model_extra or ():
        if snake_case(key) in ("description", "schema_version", "implements"):
            yield Mistake((EXTENSION, key), "invalid_option", "The type's file states this at its top; remove it here.")
    names = info.names
    if not names or "object" not in info.types:
        yield Mistake(("schema",), "invalid_schema", "The schema must be an object's, with `properties` to store.")
        return
    for place, given in (
        ((EXTENSION, "fields"), declared.extension.fields),
        (("collection", "read_defaults"), declared.collection.read_defaults),
    ):
        for name in given.keys() - set(names):
            yield Mistake((*place, name), "unknown_field", f"The schema has no `{name}`. {suggestion(name, names)}")


def _as_dataset(declared: TypeFile, schema: Schema) -> dict[str, Any]:
    stated = declared.extension.model_extra or {}
    return {
        "description": declared.description,
        "schema_version": declared.version,
        **({} if {"natural_key", "naturalKey"} & stated.keys() else {"natural_key": {"strategy": "row"}}),
        "implements": declared.implements,
        **stated,
        "fields": fields_of(schema, declared.collection.read_defaults, declared.extension.fields),
    }
