"""Shared code for interfaces, types and pack manifests. They are in the mdbase format, which other tools read too."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from rowcall.contracts import limits
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.definitions.document import Document, Location, read_text
from rowcall.contracts.definitions.model import Mistake, Model, UnknownKey
from rowcall.contracts.digests import portable_digest
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.schemas import Schema

NonEmpty = Annotated[str, pydantic.Field(min_length=1)]
_EXTENSION = re.compile(r"x-[A-Za-z][A-Za-z0-9._:-]{0,127}")
# Replaces a null value so that it fails validation: a key may be left out, but may not be null.
_NO_VALUE = object()
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n.*?^(?=---[ \t]*\r?$)", re.DOTALL | re.MULTILINE)


class Portable(Model):
    """The base of the mdbase models. Unlike Rowcall's own, they take one spelling of a key and convert no value."""

    model_config = pydantic.ConfigDict(strict=True)
    takes_extensions: ClassVar[bool] = False

    @pydantic.model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = tuple(info.alias or name for name, info in cls.model_fields.items())
        return {
            key: (_NO_VALUE if value is None else value) if key in known else UnknownKey(known)
            for key, value in given.items()
            if key in known or not (cls.takes_extensions and _EXTENSION.fullmatch(str(key)))
        }


class SchemaSource(Portable):
    dialect: Literal["json-schema-2020-12"]
    value: dict[str, Any] | None = None
    ref: NonEmpty | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.value is None) == (self.ref is None):
            raise ValueError("give either `value`, the schema itself, or `ref`, the path of its file")
        return self

    def resolved(self, root: Path, document: Document, at: Location) -> Schema | None:
        """The schema, checked and with references to other files inlined. On a mistake, report it and return None."""
        from rowcall.contracts.schemas.graph import SchemaError
        from rowcall.contracts.schemas.resolve import Resolver
        from rowcall.contracts.schemas.schema_check import check_schema

        try:
            resolver = Resolver(root, lambda path: schema_file(path, path.relative_to(root).as_posix()))
            schema = resolver.resolve(root / document.name, self.value, self.ref)
            check_schema(schema)
            if has_digest(schema, document, at):
                return schema
        except SchemaError as error:
            place = ("ref",) if self.ref else ("value", *error.path)
            document.report(Mistake((*at, *place), "invalid_schema", str(error)))
        except DefinitionError as error:
            message = f"A schema that this refers to is unusable. {error.problems[0]}"
            document.report(Mistake((*at, "ref" if self.ref else "value"), "invalid_schema", message))
        return None


def has_digest(content: object, document: Document, at: Location = ()) -> bool:
    """Whether the content can be given a portable digest. If not, that is reported as a mistake."""
    try:
        portable_digest(content)
    except ValueError:
        message = "This holds a number past 1e308 or half of a surrogate pair, and so has no digest. Remove it."
        document.report(Mistake(at, "invalid_value", message))
        return False
    return True


def schema_file(path: Path, name: str) -> Any:
    """Read a JSON or YAML schema file. JSON has its own parser, as PyYAML refuses tabs and splits surrogate pairs."""
    if not path.is_file():
        raise DefinitionError(Problem("file_unreadable", "There is no such file.", file=name))
    if path.suffix.lower() != ".json":
        document = Document.read(path, name)
        if document.problems:
            raise DefinitionError(*document.problems)
        return document.content
    try:
        content = load_json(read_text(path, name))
        if _depth(content) <= limits.JSON_DEPTH:
            dump_json(content).encode()
            return content
    except ValueError as error:
        raise DefinitionError(Problem("invalid_json", f"This is not JSON: {error}.", file=name)) from None
    except RecursionError:
        pass
    raise DefinitionError(Problem("too_large", f"It is nested more than {limits.JSON_DEPTH} levels deep.", file=name))


def _depth(value: object) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _depth(part) for part in parts), default=0)


def front_matter(text: str, name: str) -> str:
    """The YAML at the top of a Markdown file. It keeps its opening `---`, so that line numbers are the file's."""
    if match := _FRONT_MATTER.match(text):
        return match[0]
    message = "The file must start with YAML front matter, between two lines of `---`."
    raise DefinitionError(Problem("invalid_yaml", message, file=name, line=1))


def with_code(problems: list[Problem], code: str, details: dict[str, Any] | None = None) -> list[Problem]:
    return [replace(problem, code=code, details=details) for problem in problems]
