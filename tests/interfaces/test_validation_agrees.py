"""Validating whole columns gives jsonschema's verdict on every row, for random schemas and values."""

import json
import os
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import jsonschema
import polars as pl
import pytest

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.interfaces.records import MemberValues, Record
from rowcall.contracts.schemas import single_value
from rowcall.contracts.schemas.typed import Typed
from rowcall.contracts.schemas.validator import Validator

ROUNDS = int(os.environ.get("ROWCALL_SCHEMA_ROUNDS", 150))
KEYS = ["a", "b", "c", "x-1"]
# Each is exact as a float, so that jsonschema needs no help to be right about it.
NUMBERS = [0, 1, 2, 3, -1, 10, 1.0, 0.5, 2.5, -0.25, 100.0, 2**53, 2**53 + 1]
STRINGS = ["", "a", "ab", "abc\n", "é", "٣", "² ", "e\u0301 ", "12", "a b", "true", "1", 'q"\\', "😀😀", "a@b"]
STRINGS += ["2024-02-29", "2023-02-29", "1900-02-29", "2026-04-31", "2026-03-01T10:00:00Z", "2026-03-01T24:00:00Z"]
STRINGS += ["10:00:00+01:00", "10:00:00", "123e4567-e89b-12d3-a456-426614174000"]
PATTERNS = ["^a", "c$", r"^\d+$", r"\w\s", "^[a-c]{2,3}$", "(?=a)ab", r"^.$", r"[^\W]", "a|1", r"(a)\1", "^(?:ab)?$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
FORMATS = ["date", "date-time", "time", "email", "uuid", "unheard-of"]


def value(dice, depth=2):
    match dice.randrange(6 if depth else 4):
        case 0:
            return dice.choice([None, True, False])
        case 1:
            return dice.choice(NUMBERS)
        case 2 | 3:
            return dice.choice(STRINGS)
        case 4:
            return [value(dice, depth - 1) for _ in range(dice.randrange(3))] * dice.choice([1, 1, 2])
    return {key: value(dice, depth - 1) for key in dice.sample(KEYS, dice.randrange(4))}


def schema(dice, depth=2, may_refer=True):
    def inner():
        return schema(dice, depth - 1, may_refer)

    def some(items):
        return dice.sample(items, dice.randint(1, 2))

    makers = {
        "type": lambda: dice.choice([dice.choice(TYPES), some(TYPES)]),
        "enum": lambda: [value(dice, 1) for _ in range(5)],
        "const": lambda: value(dice, 1),
        "multipleOf": lambda: dice.choice([1, 2, 0.5, 10]),
        "pattern": lambda: dice.choice(PATTERNS),
        "format": lambda: dice.choice(FORMATS),
        "uniqueItems": lambda: True,
        "required": lambda: some(KEYS),
        "dependentRequired": lambda: {dice.choice(KEYS): some(KEYS)},
        **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), lambda: dice.choice(NUMBERS)),
        **{
            end + of: lambda: dice.randrange(4)
            for end in ("min", "max")
            for of in ("Length", "Items", "Properties", "Contains")
        },
    }
    nesting = {
        **dict.fromkeys(
            ("allOf", "anyOf", "oneOf", "prefixItems"), lambda: [inner() for _ in range(dice.randint(1, 2))]
        ),
        **dict.fromkeys(("not", "if", "then", "else", "items", "contains", "propertyNames"), inner),
        **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "unevaluatedItems"), inner),
        **dict.fromkeys(("properties", "dependentSchemas"), lambda: {key: inner() for key in some(KEYS)}),
        "patternProperties": lambda: {"^x-": inner()},
        **({"$ref": lambda: "#/$defs/shared"} if may_refer else {}),
    }
    if depth < 2 and dice.random() < 0.15:
        return dice.random() < 0.5
    chosen = some(list(makers))[: dice.randrange(3)] if depth else some(list(makers))
    chosen += dice.sample(list(nesting), dice.randint(1, 3)) if depth else []
    return {keyword: (makers | nesting)[keyword]() for keyword in chosen}


def verdicts(rules, column):
    passes = pl.Series([True] * column.height)
    for violation in Validator(load_json(json.dumps(rules))).violations(column):
        assert not violation.rows.has_nulls()
        passes &= ~violation.rows
    return passes.to_list()


def assert_agrees(rules, column, values):
    reference = jsonschema.Draft202012Validator(rules, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    differing = [
        each for each, ours in zip(values, verdicts(rules, column), strict=True) if ours != reference.is_valid(each)
    ]
    assert differing == [], json.dumps(rules)


def test_json_values():
    for seed in range(ROUNDS):
        dice = random.Random(seed)
        rules = schema(dice, dice.choice([0, 1, 2])) or {}
        rules = ({} if rules is True else rules) | {"$defs": {"shared": schema(dice, 1, may_refer=False)}}
        values = [value(dice) for _ in range(40)]
        assert_agrees(rules, Cells.from_json(pl.Series([json.dumps(each) for each in values])), values)


def test_typed_fields():
    moment = datetime(2026, 3, 1, 10, tzinfo=UTC)
    kinds = [
        (pl.Int64, {each: each for each in (0, 1, 2, -1, 10, 2**53, 2**53 + 1)}),
        (pl.Float64, {each: each for each in (0.0, 0.5, 2.5, 100.0, -0.25, 1e22)}),
        (pl.Decimal(12, 2), {Decimal(each): float(each) for each in ("0.00", "1.00", "2.50", "-0.25", "10.00")}),
        (pl.String, {each: each for each in STRINGS}),
        (pl.Boolean, {True: True, False: False}),
        (pl.Date, {date(2024, 2, 29): "2024-02-29"}),
        (pl.Datetime("us", "UTC"), {moment: "2026-03-01T10:00:00Z"}),
    ]
    for seed in range(ROUNDS):
        dice, members, rows = random.Random(seed), {}, [{} for _ in range(20)]
        for key in KEYS:
            dtype, spelled = dice.choice(kinds)
            stored = [dice.choice([None, *spelled]) for _ in rows]
            members[key] = MemberValues(Typed(series := pl.Series(stored, dtype=dtype)), series.is_not_null())
            for row, each in zip(rows, stored, strict=True):
                row.update({} if each is None else {key: spelled[each]})
        rules = {"allOf": [schema(dice, 1, may_refer=False)]} if seed % 3 == 0 else {}
        rules["properties"] = {dice.choice(KEYS): schema(dice, dice.choice([0, 0, 1]), may_refer=False)}
        assert_agrees(rules, Record.of(members, len(rows)), rows)


@pytest.mark.parametrize(
    ("rules", "texts", "expected"),
    [
        ({"multipleOf": 0.01}, ["0.07", "19.99", "0.001", "1e-2", "1e400"], [True, True, False, True, True]),
        ({"maximum": 0.1}, ["0.1", "0.10000000000000000000001", "1e999", "-1e999"], [True, False, False, True]),
        ({"exclusiveMinimum": 0}, ["1e-999", "0.0", "-0"], [True, False, False]),
        ({"type": "integer"}, ["1.000", "1e3", "1.5e1", "15e-1"], [True, True, True, False]),
        ({"items": {"$ref": "#"}, "type": "array"}, ["[[],[[]]]", "[[],[[1]]]"], [True, False]),
    ],
)
def test_numbers_are_exact_and_schemas_may_recurse(rules, texts, expected):
    assert verdicts(rules, Cells.from_json(pl.Series(texts))) == expected


def test_the_common_keywords_look_at_no_row_in_python(monkeypatch):
    monkeypatch.delattr(single_value.ValueValidator, "predicate")
    item = {"type": "string", "minLength": 1, "pattern": "^[a-z]+$", "enum": ["a", "b"]}
    properties = {
        "n": {"type": "integer", "minimum": 0, "exclusiveMaximum": 100},
        "tags": {"type": "array", "items": item, "uniqueItems": True, "maxItems": 2},
        "due": {"anyOf": [{"type": "null"}, {"format": "date"}]},
    }
    rules = {"type": "object", "required": ["n"], "properties": properties, "additionalProperties": False}
    texts = ['{"n":5,"tags":["a","b"],"due":"2026-03-01"}', '{"n":5,"tags":["a","a"]}', '{"n":-1}', '{"n":1,"z":1}']
    assert verdicts(rules, Cells.from_json(pl.Series(texts))) == [True, False, False, False]


def test_branches_do_not_multiply_with_a_values_depth():
    branches = [
        {"properties": {"op": {"const": op}, "of": {"items": {"$ref": "#"}}}, "required": ["op"]} for op in "abcd"
    ]
    texts = ['{"op":"a","of":[' * 15 + f'{{"op":"{last}"}}' + "]}" * 15 for last in "de"]
    assert verdicts({"oneOf": branches}, Cells.from_json(pl.Series(texts))) == [True, False]
