"""What can be told from a schema alone: the fields that it declares and requires, and the types that it allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rowcall.contracts.columns.values import Kind, kind_of
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import REFERENCES, applied

_NAMES = {Kind.NIL: "null", Kind.BOOL: "boolean", Kind.STRING: "string", Kind.ARRAY: "array", Kind.OBJECT: "object"}
ALL_TYPES = frozenset({*_NAMES.values(), "integer", "number"})
_CERTAIN = (*REFERENCES, "allOf")
_POSSIBLE = (*_CERTAIN, "anyOf", "oneOf", "then", "else", "dependentSchemas")


@dataclass(frozen=True)
class Shape:
    root: Schema
    schema: Schema

    @classmethod
    def of(cls, root: Schema) -> "Shape":
        return cls(root, root)

    def _parts(self, through: Sequence[str]) -> Iterator[dict[str, Any]]:
        if isinstance(self.schema, dict):
            yield self.schema
            for keyword, each in applied(self.root, self.schema):
                if keyword in through:
                    yield from Shape(self.root, each)._parts(through)

    def said(self, keyword: str) -> list[Any]:
        """The keyword's value in each part that always applies."""
        return [part[keyword] for part in self._parts(_CERTAIN) if keyword in part]

    def first(self, keyword: str) -> Any:
        return next(iter(self.said(keyword)), None)

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.said("required") for name in names))

    @property
    def names(self) -> list[str]:
        declared = (name for part in self._parts(_POSSIBLE) for name in part.get("properties", ()))
        return [name for name in dict.fromkeys([*declared, *self.required]) if self._member(name).types]

    def member(self, name: str) -> "Shape | None":
        is_declared = name in self.required or any(
            name in part.get("properties", ()) for part in self._parts(_POSSIBLE)
        )
        return self._member(name) if is_declared and self._member(name).types else None

    def _member(self, name: str) -> "Shape":
        certain = [each[name] for each in self.said("properties") if name in each]
        possible = [each["properties"][name] for each in self._parts(_POSSIBLE) if name in each.get("properties", ())]
        if len(certain or possible) == 1:
            return Shape(self.root, (certain or possible)[0])
        return Shape(self.root, {"allOf": certain} if certain else {"anyOf": possible} if possible else True)

    def item(self, index: int | None = None) -> "Shape | None":
        """One element of an array, or any."""
        for part in self._parts(_POSSIBLE):
            leading = part.get("prefixItems", ())
            if index is not None and index < len(leading):
                return Shape(self.root, leading[index])
            if "items" in part:
                return Shape(
                    self.root, {"anyOf": [*leading, part["items"]]} if leading and index is None else part["items"]
                )
        return Shape(self.root, True) if "array" in self.types and self.types != ALL_TYPES else None

    @property
    def choices(self) -> list[Any] | None:
        lists = [*self.said("enum"), *([value] for value in self.said("const"))]
        return [value for value in lists[0] if all(value in each for each in lists)] if lists else None

    @property
    def types(self) -> frozenset[str]:
        """`number` stands for those that are not integers."""
        if not isinstance(self.schema, dict):
            return ALL_TYPES if self.schema else frozenset()
        named = self.schema.get("type", ALL_TYPES)
        types = frozenset([named] if isinstance(named, str) else named)
        types |= {"integer"} if "number" in types else set()
        for listed in (self.schema.get("enum"), [self.schema["const"]] if "const" in self.schema else None):
            types &= ALL_TYPES if listed is None else set(map(_type_of, listed))
        for keyword, each in applied(self.root, self.schema):
            types &= Shape(self.root, each).types if keyword in _CERTAIN else ALL_TYPES
        for arms in (self.schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in self.schema):
            types &= frozenset().union(*(Shape(self.root, arm).types for arm in arms))
        return types

    @property
    def nullable_required(self) -> set[str]:
        """The keys that must be there, and that say they may be null."""
        types = {name: self._member(name).types for name in self.required}
        return {name for name, allowed in types.items() if "null" in allowed and allowed != ALL_TYPES}


def _type_of(value: Any) -> str:
    if kind_of(value) is Kind.NUMBER:
        return "integer" if value == int(value) else "number"
    return _NAMES[kind_of(value)]
