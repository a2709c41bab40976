"""JSON Schemas of the YAML files, made from the models, for editors. Only `init` and `schemas` import this."""

import ast
import inspect
import json
import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple, cast

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from rowcall.contracts.definitions import adapters, check, source
from rowcall.contracts.definitions.agent import Agent
from rowcall.contracts.definitions.builtin import RESOURCE_TYPES
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.mapping import MappingFile, TemplateConfig
from rowcall.contracts.definitions.model import Model, as_list, as_text
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.system import REQUIRED_COLUMNS
from rowcall.contracts.types import TYPES

Json = dict[str, Any]

# Not `schemas/`, which packs write to, nor `.rowcall/`, which git ignores.
FOLDER = ".schemas"


class FileKind(NamedTuple):
    name: str
    model: type[Model]
    files: str

    @property
    def schema_file(self) -> str:
        return f"{FOLDER}/{self.name}.json"

    @property
    def first_line(self) -> str:
        return f"# yaml-language-server: $schema={'../' * self.files.count('/')}{self.schema_file}"


KINDS = (
    FileKind("settings", Settings, "rowcall.yaml"),
    FileKind("dataset", Dataset, "datasets/*.yaml"),
    FileKind("mapping", MappingFile, "mappings/*.yaml"),
    FileKind("source", source.Source, "sources/*.yaml"),
    FileKind("agent", Agent, "agents/*.yaml"),
)

# Values for editors to offer. The models type these keys as text, since later checks give better errors than `Literal`.
_CHOICES: dict[tuple[type, str], list[str]] = {
    (Field, "type"): list(TYPES),
    (MappingFile, "resource_type"): list(RESOURCE_TYPES),
    (TemplateConfig, "path"): list(REQUIRED_COLUMNS),
}
_DURATION = {"minimum": 0, "pattern": f"^(?:[0-9]+|{source.DURATION})$"}
_SPELLINGS: dict[Callable[..., Any], Json] = {
    source.duration: {"type": ["string", "integer"], **_DURATION},
    adapters.wait: {"type": ["string", "number"], **_DURATION},
    source.allowance: {"type": ["string", "integer"], "minimum": 0, "pattern": f"^(?:{source.ALLOWANCE})$"},
    check.bound: {"type": ["string", "number"], "pattern": f"^(?:{check.BOUND})$"},
    source.pointer: {"type": "string", "pattern": "^(?:/|$)"},
}


@cache
def schema_files() -> dict[str, str]:
    """The text of each schema file, by its path in a workspace."""
    return {kind.schema_file: json.dumps(_schema(kind), indent=2) + "\n" for kind in KINDS}


def schema_line(name: str) -> str:
    """The comment that points an editor from a workspace's file to its schema; empty for a file that has none."""
    return "".join(f"{kind.first_line}\n" for kind in KINDS if PurePosixPath(name).match(kind.files))


def _schema(kind: FileKind) -> Json:
    generated = kind.model.model_json_schema(schema_generator=_AsLoaded)
    return {
        # The newest draft that editors support in full.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `rowcall schemas`. Run it again after upgrading Rowcall.",
        "title": f"Rowcall {kind.name}",
        **_inlined(generated, generated.pop("$defs", {})),
    }


def _inlined(part: Any, named: Json) -> Any:
    """A schema with its references written out, since draft 7 ignores a description that stands beside a `$ref`."""
    if isinstance(part, list):
        return [_inlined(item, named) for item in part]
    if not isinstance(part, dict):
        return part
    whole = named[part["$ref"].rpartition("/")[2]] | part if "$ref" in part else part
    inlined = {key: _inlined(value, named) for key, value in whole.items() if key != "$ref"}
    return _or_null(inlined) if inlined.pop("nullable", False) else inlined


def _or_null(schema: Json) -> Json:
    if "type" in schema:
        schema["type"] = [*([schema["type"]] if isinstance(schema["type"], str) else schema["type"]), "null"]
    for key, null in (("enum", None), ("anyOf", {"type": "null"})):
        if key in schema:
            schema[key] = [*schema[key], null]
    return schema


class _AsLoaded(GenerateJsonSchema):
    """Generates schemas of the YAML that the models accept. By default pydantic describes the validated values."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        model = cast(type[Model], schema["cls"])
        generated = self.generate_inner(schema["schema"])
        # The id comes from the file's name.
        required = [key for key in generated.get("required", ()) if key != "contract_id"]
        keys = {
            (key := info.alias or name): _described(model, name, generated["properties"][key])
            | {"nullable": key not in required}
            for name, info in model.model_fields.items()
        }
        return _object(keys, required)

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Json:
        inner, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is as_text:
            return inner | {"type": ["string", "number", "boolean"]}
        return {"anyOf": [inner, inner["items"]]} if function is as_list else inner

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> Json:
        return super().function_after_schema(schema) | _SPELLINGS.get(schema["function"]["function"], {})

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> Json:
        return dict(_SPELLINGS[schema["function"]["function"]])

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Json:
        """An adapter's schema, as if/then/else. With `oneOf`, an editor could not say which key is wrong."""
        webhook, csv = (self.generate_inner(schema["choices"][arm]) for arm in (adapters.WEBHOOK_ARM, adapters.CSV_ARM))
        is_webhook = {"properties": {"type": {"const": "webhook"}}, "required": ["type"]}
        return {"if": is_webhook, "then": webhook, "else": csv}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        """The schema without null, which `model_schema` adds to every optional key."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        if isinstance(default, timedelta):
            default = f"{default.total_seconds():g}s"
        elif isinstance(default, source.Allowance):
            default = str(default)
        return inner if default is None else inner | {"default": default}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


def _object(keys: dict[str, Json], required: list[str]) -> Json:
    """The schema of a map of these keys. CamelCase spellings are patterns, which editors accept but do not offer."""
    camel = {key: re.sub("_(.)", lambda match: match[1].upper(), key) for key in keys if "_" in key}
    either = [{"if": {"required": [camel[key]]}, "else": {"required": [key]}} for key in required if key in camel]
    rules = {"required": [key for key in required if key not in camel], "allOf": either}
    return {
        "type": "object",
        "properties": keys,
        "patternProperties": {"^x-": {"description": "Your own key, which Rowcall ignores."}}
        | {f"^{spelling}$": keys[key] for key, spelling in camel.items()},
        "additionalProperties": False,
        **{name: rule for name, rule in rules.items() if rule},
    }


def _described(model: type[Model], name: str, schema: Json) -> Json:
    owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
    choices = {"type": "string", "enum": _CHOICES[owner, name]} if (owner, name) in _CHOICES else {}
    return {"description": _docstrings(owner).get(name, "")} | schema | choices


@cache
def _docstrings(model: type) -> dict[str, str]:
    """The docstring of each of a model's keys. Pydantic's `use_attribute_docstrings` would read them at every start."""
    body = cast(ast.ClassDef, ast.parse(inspect.getsource(model)).body[0]).body
    return {
        ast.unparse(key.target): ast.literal_eval(text.value)
        for key, text in pairwise(body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
