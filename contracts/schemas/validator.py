"""Validates a whole column against a schema. What Polars cannot decide goes to jsonschema, once per distinct value."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar, cast

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, Elements
from rowcall.contracts.columns.series import in_python, patched
from rowcall.contracts.columns.values import Kind, dump_json
from rowcall.contracts.errors import json_pointer
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.assertions import ASSERTIONS, constant, rows_holding
from rowcall.contracts.schemas.graph import IN_PLACE, REFERENCES, target
from rowcall.contracts.schemas.single_value import ValueValidator

Result = TypeVar("Result")
ANY = "*"
"""Replaces an array index or an undeclared key in an error's path, since such a key is data from the record."""
_LONGEST_RULE = 80
# Each key costs a pass over all rows, so objects whose keys are data are quicker one by one.
_MOST_KEYS = 2_000
_OF_ALL_KEYS = {"additionalProperties", "patternProperties", "propertyNames", "minProperties", "maxProperties"}


class Violation(NamedTuple):
    """One broken rule: a mask of the rows that break it, where in the value, and the rule in words."""

    rows: pl.Series
    path: tuple[str, ...]
    rule: str

    @property
    def pointer(self) -> str:
        return json_pointer(*self.path)

    @property
    def subject(self) -> str:
        return f"`{self.pointer}`" if self.path else "The record"

    def within(self, key: str, rows: pl.Series) -> "Violation":
        return Violation(rows, (key, *self.path), self.rule)


Violations = Iterator[Violation]


class Validator:
    def __init__(self, root: Schema) -> None:
        self.root, self._single = root, ValueValidator(root)
        self._cache: dict[tuple[int, object], tuple[Column, Any]] = {}
        self._applicators: dict[str, Callable[[Column, Any, Schema], Violations]] = {
            **dict.fromkeys(REFERENCES, self._referred),
            "allOf": lambda column, parts, _: (violation for part in parts for violation in self._check(column, part)),
            "anyOf": self._any_of,
            "oneOf": self._one_of,
            "not": self._not,
            "if": self._if,
            "dependentSchemas": self._dependent,
            "required": self._required,
            "properties": self._properties,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._other_properties,
            "unevaluatedProperties": self._other_properties,
            "propertyNames": self._property_names,
            "prefixItems": self._prefix_items,
            "items": self._items,
            "contains": self._contains,
        }

    def violations(self, column: Column) -> list[Violation]:
        """Each rule that some row breaks. None of them quotes a value."""
        try:
            return list(self._check(column, self.root))
        except RecursionError:
            return [violation for violation in [self._one_by_one(column, self.root)] if violation.rows.any()]
        finally:
            self._cache.clear()

    def _cached(self, column: Column, question: object, work: Callable[[], Result]) -> Result:
        """Cache `work` by column and `question`. Otherwise a recursive schema would take exponential time."""
        if (id(column), question) not in self._cache:
            self._cache[id(column), question] = column, work()
        return cast(Result, self._cache[id(column), question][1])

    def _one_by_one(self, column: Column, schema: Schema) -> Violation:
        return Violation(~self._with_unknowns_decided(column, schema, constant(None, column)), (), "breaks its schema")

    def _check(self, column: Column, schema: Schema) -> Violations:
        if schema is False:
            violations: Iterable[Violation] = [Violation(constant(True, column), (), "is not allowed")]
        elif schema is True or not column.height:
            violations = []
        elif _needs_jsonschema(column, schema):
            violations = [self._one_by_one(column, schema)]
        else:
            violations = (violation for keyword in schema for violation in self._keyword(column, keyword, schema))
        return (violation for violation in violations if violation.rows.any())

    def _keyword(self, column: Column, keyword: str, schema: Schema) -> Violations:
        value = schema[keyword]
        if keyword in self._applicators:
            yield from self._applicators[keyword](column, value, schema)
        elif keyword in ASSERTIONS:
            kind, test = ASSERTIONS[keyword]
            if kind is None or column.holds(kind):
                passes = test(column, value) if kind is None else test(column, value) | ~column.is_kind(kind)
                rule = f"{keyword}: {dump_json(value)}"
                shown = rule if len(rule) <= _LONGEST_RULE else keyword
                yield Violation(~self._with_unknowns_decided(column, {keyword: value}, passes), (), f"breaks `{shown}`")

    def _with_unknowns_decided(self, column: Column, schema: Schema, passes: pl.Series) -> pl.Series:
        if not passes.has_nulls():
            return passes
        is_valid, rows = self._single.predicate(schema), passes.is_null().arg_true()
        verdicts = in_python(column.take(rows).json(), lambda text: "valid" if is_valid(text) else None)
        return patched(passes, passes.is_null(), lambda _: verdicts.is_not_null())

    def _passes(self, column: Column, schema: Schema) -> pl.Series:
        broken = (violation.rows for violation in self._check(column, schema))
        return ~reduce(operator.or_, broken, constant(False, column))

    def _only(self, rows: pl.Series, column: Column, schema: Schema) -> Violations:
        for violation in self._check(column, schema) if rows.any() else ():
            yield violation._replace(rows=violation.rows & rows)

    def _referred(self, column: Column, reference: str, _: Schema) -> Violations:
        return iter(self._cached(column, reference, lambda: list(self._check(column, target(self.root, reference)))))

    def _spread(self, column: Column, skipped: int = 0) -> tuple[pl.Series, Column]:
        starts, lengths, flat = column.elements()
        rest = Elements(starts + skipped, (lengths - skipped).clip(0), flat)
        return self._cached(column, ("items", skipped), rest.spread)

    def _any_of(self, column: Column, parts: list[Schema], _: Schema) -> Violations:
        yield Violation(~reduce(operator.or_, (self._passes(column, part) for part in parts)), (), "breaks `anyOf`")

    def _one_of(self, column: Column, parts: list[Schema], _: Schema) -> Violations:
        count = reduce(operator.add, (self._passes(column, part).cast(pl.UInt32) for part in parts))
        yield Violation(count != 1, (), "breaks `oneOf`")

    def _not(self, column: Column, part: Schema, _: Schema) -> Violations:
        yield Violation(self._passes(column, part), (), "breaks `not`")

    def _if(self, column: Column, condition: Schema, schema: Schema) -> Violations:
        holds = self._passes(column, condition)
        yield from self._only(holds, column, schema.get("then", True))
        yield from self._only(~holds, column, schema.get("else", True))

    def _dependent(self, column: Column, parts: dict[str, Schema], _: Schema) -> Violations:
        for key, part in parts.items():
            yield from self._only(column.has(key), column, part)

    def _required(self, column: Column, keys: list[str], _: Schema) -> Violations:
        for key in keys:
            yield Violation(column.is_kind(Kind.OBJECT) & ~column.has(key), (key,), "is required but missing")

    def _member(self, column: Column, key: str, part: Schema, shown: str) -> Violations:
        member = self._cached(column, ("member", key), lambda: column.member(key))
        return (violation.within(shown, violation.rows) for violation in self._only(column.has(key), member, part))

    def _properties(self, column: Column, parts: dict[str, Schema], _: Schema) -> Violations:
        for key, part in parts.items():
            yield from self._member(column, key, part, key)

    def _pattern_properties(self, column: Column, parts: dict[str, Schema], _: Schema) -> Violations:
        for pattern, part in parts.items():
            for key in filter(re.compile(pattern).search, column.keys()):
                yield from self._member(column, key, part, ANY)

    def _other_properties(self, column: Column, part: Schema, schema: Schema) -> Violations:
        patterns = schema.get("patternProperties", ())
        for key in column.keys():
            if key not in schema.get("properties", ()) and not any(re.search(pattern, key) for pattern in patterns):
                yield from self._member(column, key, part, ANY)

    def _property_names(self, column: Column, part: Schema, _: Schema) -> Violations:
        keys = pl.Series(column.keys(), dtype=pl.String)
        for key in keys.filter(~self._passes(Cells(keys), part)):
            yield Violation(column.has(key), (), "breaks `propertyNames`")

    def _prefix_items(self, column: Column, parts: list[Schema], _: Schema) -> Violations:
        elements = column.elements()
        for index, part in enumerate(parts if elements.flat.height else ()):
            item = self._cached(column, index, partial(elements.at, index))
            for violation in self._only(elements.lengths > index, item, part):
                yield violation.within(str(index), violation.rows)

    def _items(self, column: Column, part: Schema, schema: Schema) -> Violations:
        owners, items = self._spread(column, len(schema.get("prefixItems", ())))
        for violation in self._check(items, part):
            yield violation.within(ANY, rows_holding(column, owners, violation.rows))

    def _contains(self, column: Column, part: Schema, schema: Schema) -> Violations:
        owners, items = self._spread(column)
        tally = owners.filter(self._passes(items, part)).alias("row").value_counts()
        counts = constant(False, column).cast(pl.Int64).scatter(tally["row"], tally["count"].cast(pl.Int64))
        least, most = (int(min(schema.get(*bound), 2**62)) for bound in (("minContains", 1), ("maxContains", 2**62)))
        yield Violation(column.is_kind(Kind.ARRAY) & ~counts.is_between(least, most), (), "breaks `contains`")


def _needs_jsonschema(column: Column, schema: Schema) -> bool:
    """Whether to validate row by row: for `unevaluated…` that depends on branches, or objects with very many keys."""
    if "unevaluatedProperties" in schema and schema.keys() & {*IN_PLACE, "additionalProperties"}:
        return True
    has_many_keys = bool(schema.keys() & {*_OF_ALL_KEYS, "unevaluatedProperties"}) and len(column.keys()) > _MOST_KEYS
    return has_many_keys or "unevaluatedItems" in schema
