"""What can be told from a schema alone: the keys that it declares and requires, and the types that it allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rowcall.contracts.columns.values import Kind, kind_of
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import REFERENCES, applied

NAMES = {Kind.NIL: "null", Kind.BOOL: "boolean", Kind.STRING: "string", Kind.ARRAY: "array", Kind.OBJECT: "object"}
ALL_TYPES = frozenset({*NAMES.values(), "integer", "number"})
_CERTAIN = (*REFERENCES, "allOf")
_POSSIBLE = (*_CERTAIN, "anyOf", "oneOf", "then", "else", "dependentSchemas")


@dataclass(frozen=True)
class SchemaInfo:
    """Answers questions about one part of a schema, looking through its references and branches."""

    root: Schema
    schema: Schema

    @classmethod
    def of(cls, root: Schema) -> "SchemaInfo":
        return cls(root, root)

    def _parts(self, through: Sequence[str]) -> Iterator[dict[str, Any]]:
        if isinstance(self.schema, dict):
            yield self.schema
            for keyword, part in applied(self.root, self.schema):
                if keyword in through:
                    yield from SchemaInfo(self.root, part)._parts(through)

    def values_of(self, keyword: str) -> list[Any]:
        """The keyword's value in each part that always applies."""
        return [part[keyword] for part in self._parts(_CERTAIN) if keyword in part]

    def first(self, keyword: str) -> Any:
        return next(iter(self.values_of(keyword)), None)

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.values_of("required") for name in names))

    @property
    def names(self) -> list[str]:
        """The keys that an object is declared or required to have."""
        declared = (name for part in self._parts(_POSSIBLE) for name in part.get("properties", ()))
        return [name for name in dict.fromkeys([*declared, *self.required]) if self._member(name).types]

    def member(self, name: str) -> "SchemaInfo | None":
        is_listed = any(name in part.get("properties", ()) for part in self._parts(_POSSIBLE))
        return self._member(name) if (is_listed or name in self.required) and self._member(name).types else None

    def _member(self, name: str) -> "SchemaInfo":
        certain = [properties[name] for properties in self.values_of("properties") if name in properties]
        possible = [part["properties"][name] for part in self._parts(_POSSIBLE) if name in part.get("properties", ())]
        if len(certain or possible) == 1:
            return SchemaInfo(self.root, (certain or possible)[0])
        return SchemaInfo(self.root, {"allOf": certain} if certain else {"anyOf": possible} if possible else True)

    def item(self, index: int | None = None) -> "SchemaInfo | None":
        """The schema of an array's element at `index`, or of any element; None if it declares no array."""
        for part in self._parts(_POSSIBLE):
            leading = part.get("prefixItems", ())
            if index is not None and index < len(leading):
                return SchemaInfo(self.root, leading[index])
            if "items" in part:
                items = {"anyOf": [*leading, part["items"]]} if leading and index is None else part["items"]
                return SchemaInfo(self.root, items)
        return SchemaInfo(self.root, True) if "array" in self.types and self.types != ALL_TYPES else None

    @property
    def choices(self) -> list[Any] | None:
        """The values that `enum` and `const` allow; None if it has neither."""
        lists = [*self.values_of("enum"), *([value] for value in self.values_of("const"))]
        return [value for value in lists[0] if all(value in listed for listed in lists)] if lists else None

    @property
    def types(self) -> frozenset[str]:
        """The JSON types that it allows. Here `number` means the numbers that are not integers."""
        if not isinstance(self.schema, dict):
            return ALL_TYPES if self.schema else frozenset()
        named = self.schema.get("type", ALL_TYPES)
        types = frozenset([named] if isinstance(named, str) else named)
        types |= {"integer"} if "number" in types else set()
        for listed in (self.schema.get("enum"), [self.schema["const"]] if "const" in self.schema else None):
            types &= ALL_TYPES if listed is None else set(map(_type_of, listed))
        for keyword, part in applied(self.root, self.schema):
            types &= SchemaInfo(self.root, part).types if keyword in _CERTAIN else ALL_TYPES
        for arms in (self.schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in self.schema):
            types &= frozenset().union(*(SchemaInfo(self.root, arm).types for arm in arms))
        return types

    @property
    def nullable_required(self) -> set[str]:
        """The required keys whose schema explicitly allows null."""
        types = {name: self._member(name).types for name in self.required}
        return {name for name, allowed in types.items() if "null" in allowed and allowed != ALL_TYPES}


def _type_of(value: Any) -> str:
    if kind_of(value) is Kind.NUMBER:
        return "integer" if value == int(value) else "number"
    return NAMES[kind_of(value)]
