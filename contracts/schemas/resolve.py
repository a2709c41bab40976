"""Resolves a schema's references to other files, to make one that stands alone. Only the workspace is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from rowcall.contracts import limits
from rowcall.contracts.schemas import DIALECT, Schema
from rowcall.contracts.schemas.graph import REFERENCES, STORES, SchemaError, mapped, target
from rowcall.contracts.schemas.schema_check import DEPTH, TOO_LARGE

_OF_A_DOCUMENT = ("$id", "$schema", "$anchor", "$dynamicAnchor", *STORES)


class Origin(NamedTuple):
    path: Path
    content: Schema


def referred_file(root: Path, referrer: Path, reference: str) -> Path:
    """The file that a reference names, relative to the file that holds it. It must be inside the workspace."""
    name = unquote(reference.partition("#")[0])
    if ":" in name or name.startswith("/") or "\\" in name or not name.isprintable():
        raise SchemaError(
            f"`{reference}` is not a relative path, and nothing is fetched. Save that schema in the workspace, and"
            " refer to its file."
        )
    try:
        path = (referrer.parent / name).resolve()
    except (OSError, RuntimeError):
        raise SchemaError(f"`{reference}` cannot be followed; correct the path.") from None
    if not path.is_relative_to(root):
        raise SchemaError(f"`{reference}` leads out of the workspace. Move that schema into it.")
    return path


@dataclass
class Resolver:
    """Inlines the schemas that references to other files point to. References within the first document are kept."""

    root: Path
    read: Callable[[Path], Any]
    _files: dict[Path, Origin] = field(default_factory=dict)
    _home: Origin | None = None
    _open: list[int] = field(default_factory=list)
    _recursive: dict[int, str] = field(default_factory=dict)
    _hoisted: dict[str, Schema] = field(default_factory=dict)
    _nodes: int = 0

    def resolve(self, file: Path, value: Schema | None, reference: str | None) -> Schema:
        origin = Origin(file, value)
        if reference is not None:
            origin, value = self._follow(origin, reference)
        self._home = origin if value is origin.content else None
        schema = self._expanded(value, origin, 0)
        if not isinstance(schema, dict) or not isinstance(schema.get("$defs", {}), dict):
            raise SchemaError("The schema, and its `$defs`, must be maps of keys to values.")
        return schema | {"$defs": schema.get("$defs", {}) | self._hoisted} if self._hoisted else schema

    def _follow(self, origin: Origin, reference: object) -> tuple[Origin, Schema]:
        if not isinstance(reference, str):
            raise SchemaError("A `$ref` must be text, in quotes if it starts with `#`.")
        if reference.partition("#")[0]:
            path = referred_file(self.root, origin.path, reference)
            if path not in self._files:
                self._files[path] = Origin(path, self.read(path))
            origin = self._files[path]
        return origin, target(origin.content, reference)

    def _expanded(self, schema: Schema, origin: Origin, depth: int) -> Schema:
        self._nodes += 1
        if self._nodes > limits.DEFINITION_NODES or depth > DEPTH:
            raise SchemaError(TOO_LARGE)
        if not isinstance(schema, dict):
            return schema
        if schema.get("$schema", DIALECT) not in (DIALECT, f"{DIALECT}#"):
            raise SchemaError(f"`$schema` must be {DIALECT}, or absent.")
        is_kept = origin is self._home or not depth
        expanded = {
            keyword: mapped(keyword, value, lambda part: self._expanded(part, origin, depth + 1))
            for keyword, value in schema.items()
            if is_kept or keyword not in _OF_A_DOCUMENT
        }
        for keyword in (key for key in REFERENCES if key in schema):
            referred_origin, referred = self._follow(origin, schema[keyword])
            if referred_origin is self._home:
                expanded[keyword] = "#" + schema[keyword].partition("#")[2]
                continue
            del expanded[keyword]
            written = self._written_in(referred, referred_origin, depth + 1)
            if not expanded:
                return written
            others = expanded.get("allOf", [])
            expanded["allOf"] = [*others, written] if isinstance(others, list) else others
        return expanded

    def _written_in(self, schema: Schema, origin: Origin, depth: int) -> Schema:
        """A referred schema, expanded. One that contains itself moves to `$defs`, and a reference to it is returned."""
        if id(schema) in self._open:
            self._recursive.setdefault(id(schema), f"recursive-{len(self._recursive) + 1}")
        elif id(schema) not in self._recursive:
            self._open.append(id(schema))
            expanded = self._expanded(schema, origin, depth)
            if self._open.pop() not in self._recursive:
                return expanded
            self._hoisted[self._recursive[id(schema)]] = expanded
        return {"$ref": f"#/$defs/{self._recursive[id(schema)]}"}
