"""From a type's file to a dataset like any other."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
import pydantic

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, Location
from rowcall.contracts.definitions.model import Mistake, Mistakes, snake_case
from rowcall.contracts.errors import Problem, suggestion
from rowcall.contracts.interfaces.portable import has_digest
from rowcall.contracts.interfaces.type_fields import fields_of
from rowcall.contracts.interfaces.type_file import EXTENSION, TypeFile
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.shape import Shape
from rowcall.contracts.schemas.validator import Validator
from rowcall.contracts.schemas.values import Record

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


class SchemaDataset(Dataset):
    json_schema: Any = pydantic.Field(default=None, exclude=True)

    def breaches(self, values: pl.DataFrame) -> Iterator[tuple[pl.Series, str | None, str]]:
        record = Record.of_fields(self.fields, values).with_nulls(Shape.of(self.json_schema).nullable_required)
        for breach in Validator(self.json_schema).breaches(record):
            yield breach.rows, next(iter(breach.path), None), f"{breach.subject} {breach.rule} in the type's schema"


@dataclass
class TypeDocument(Document):
    """Puts what is found wrong with the dataset at the place in the type's file that it came from."""

    portable_type: dict[str, Any] = field(default_factory=dict)
    _names: list[str] | None = None
    _overridden: set[str] = field(default_factory=set)

    def problem(self, finding: Mistake) -> Problem:
        if self._names is None:
            return super().problem(finding)
        message = finding.message
        for old, new in _REWORDED.items():
            message = message.replace(old, new)
        return super().problem(replace(finding, path=self._place(finding.path, self._names), message=message))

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
        self.report(*_check_names(declared, Shape.of(schema)))
        if self.problems:
            return None
        content = _as_dataset(declared, schema)
        self._names, self._overridden = [each["name"] for each in content["fields"]], set(declared.extension.fields)
        # The copy shares this document's list of problems.
        dataset = replace(self, content=content).parse(Dataset, declared.name)
        return dataset and SchemaDataset.model_construct(dataset.model_fields_set, **dict(dataset), json_schema=schema)

    def cautions(self) -> Iterator[Problem]:
        for path, advice in _NOT_ACTED_ON.items():
            if (self.content if len(path) == 1 else self.content.get(path[0], {})).get(path[-1]):
                yield Document.problem(
                    self, Mistake(path, "not_acted_on", f"Rowcall does not act on `{path[-1]}`. {advice}.")
                )


def _check_names(declared: TypeFile, shape: Shape) -> Mistakes:
    for key in declared.extension.model_extra or ():
        if snake_case(key) in ("description", "schema_version", "implements"):
            yield Mistake((EXTENSION, key), "invalid_option", "The type's file states this at its top; remove it here.")
    names = shape.names
    if not names or "object" not in shape.types:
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
