"""Each field type, as people spell its values."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


class Rejected(str):
    """The code that a spelling is rejected with."""


MARCH_1 = date(2026, 3, 1)
MONEY = {"type": "decimal", "precision": 12, "scale": 2}
CASES = {
    "string": ("string", {}, {" a ": " a ", "0042": "0042", "NULL": "NULL", " \t": None, "é🙂": "é🙂"}),
    "rules": (
        {"type": "string", "pattern": "[A-Z]+", "min_length": 2, "max_length": 3, "default": "XX", "required": True},
        {},
        {"AB": "AB", "": "XX", "A": Rejected("too_short"), "ABCD": Rejected("too_long"), "Ab": Rejected("pattern_mismatch")},
    ),
    "email": ("email", {}, {" Ann@Example.org ": "Ann@Example.org", "a@b": Rejected("invalid_email"), "a@b.c, d@e.f": Rejected("invalid_email")}),
    "enum": ({"type": "enum", "values": ["NO", "yes", "01"]}, {}, {"NO": "NO", " Yes": "yes", "01": "01", "1": Rejected("not_in_enum")}),
    "int": (
        {"type": "int", "minimum": -1_000_000, "maximum": 2_000_000_000},
        {},
        {
            "+7": 7, "007": 7, "2.0": 2, "1e3": 1000, "-0": 0, "1,234,567": 1_234_567, "1 234": 1234, "(12)": -12, "5-": -5,
            "1,234": Rejected("ambiguous_number"), "2.6": Rejected("too_precise"), "2147483648": Rejected("out_of_range"),
            "-1000001": Rejected("below_minimum"), "2000000001": Rejected("above_maximum"), "12abc": Rejected("invalid_int"),
            "0x10": Rejected("invalid_int"), "1_000": Rejected("invalid_int"), "٣": Rejected("invalid_int"),
        },
    ),
    "long": (
        "long",
        {},
        {"9223372036854775807": 2**63 - 1, "9223372036854775808": Rejected("out_of_range"), "1.23457E+15": Rejected("rounded_by_spreadsheet")},
    ),
    "decimal": (
        MONEY,
        {},
        {
            **dict.fromkeys(["$1,234.50", "-$5", "1.234,50 €", "5 EUR"], Rejected("unlisted_currency")),
            "1,234.50": Decimal("1234.5"), "1.234,50": Decimal("1234.5"), "1'234.5": Decimal("1234.5"),
            ".5": Decimal("0.5"), "5.": Decimal(5), "\u22123": Decimal(-3), "1.5e1": Decimal(15), "12%": Rejected("invalid_decimal"),
            "1,23,456.00": Decimal(123456), "NaN": Rejected("invalid_decimal"), "1e999": Rejected("invalid_decimal"),
            "1.2.3": Rejected("invalid_decimal"), "12345678901": Rejected("out_of_range"),
        },
    ),
    "currency": (
        MONEY | {"currency": ["£", "GBP", "zł", "Fr."]},
        {},
        {
            **dict.fromkeys(["4", "£4.00", "4.00 gbp", "GBP 4.00", "4,00\u00a0zł", "Fr. 4", "Fr.4.-", "4,- zł"], Decimal(4)),
            **dict.fromkeys(["-£4", "£-4", "(£4.00)", "-4 GBP", "£4.00-", "-4,- zł"], Decimal(-4)),
            **dict.fromkeys(["$13.00", "¥1500", "12.00 EUR", "CHF 4.00", "4.00 kr", "E£4", "£4 €"], Rejected("other_currency")),
            **dict.fromkeys(["4,- €", "(4.) €", "€4e1"], Rejected("other_currency")),
            **dict.fromkeys(["£", "POA", "4 GBP 4", "4 kg", "zł.50"], Rejected("invalid_decimal")),
        },
    ),
    "dot": (MONEY, {"decimal_mark": "."}, {"1,234": Decimal(1234), "12,50": Rejected("invalid_decimal")}),
    "comma": (MONEY, {"decimal_mark": ","}, {"1.234": Decimal(1234), "1.250,-": Decimal(1250), "1,23": Decimal("1.23"), "4,129": Rejected("too_precise")}),
    "double": ("double", {}, {"0.1": 0.1, "-1E-3": -0.001, "1e308": 1e308, "inf": Rejected("invalid_double"), "1e999": Rejected("invalid_double")}),
    "boolean": ("boolean", {}, {"TRUE": True, "n": False, "1": True, " No ": False, "2": Rejected("invalid_boolean")}),
    "date": (
        "date",
        {},
        {
            **dict.fromkeys(["2026-03-01", "2026/3/1", "20260301", "1 Mar 2026", "01-MAR-2026", "March 1st, 2026"], MARCH_1),
            **dict.fromkeys(["Sun, 1 March 2026", "2026-03-01 00:00:00", "2026-03-01T00:00:00Z"], MARCH_1),
            "13/02/2026": date(2026, 2, 13), "2/13/2026": date(2026, 2, 13), "3.3.2026": date(2026, 3, 3), "0001-01-01": date.min,
            "1/3/2026": Rejected("ambiguous_date"), "1-Mar-26": Rejected("ambiguous_date"), "2026-02-30": Rejected("invalid_date"),
            "2026-03-01 10:00": Rejected("invalid_date"), "46082": Rejected("invalid_date"), "0000-00-00": Rejected("invalid_date"),
        },
    ),
    "dmy": ("date", {"dates": "dmy"}, {"1/3/2026": MARCH_1, "2026-03-01": MARCH_1, "2/13/2026": Rejected("invalid_date")}),
    "format": ({"type": "date", "format": "%d%m%y"}, {}, {"010326": MARCH_1, "2026-03-01": MARCH_1, "1 Mar 2026": Rejected("invalid_date")}),
    "time": (
        "time",
        {},
        {
            "9:05": time(9, 5), "12:00 AM": time(0), "12:30pm": time(12, 30), "9 p.m.": time(21), "23:59:59.25": time(23, 59, 59, 250_000),
            "24:00": Rejected("invalid_time"), "13:00 PM": Rejected("invalid_time"), "9": Rejected("invalid_time"), "10:00+02:00": Rejected("invalid_time"),
        },
    ),
    "timestamp": (
        "timestamp",
        {},
        {
            "2026-01-15T10:00:00": utc(2026, 1, 15, 15), "2026-07-15 10:00": utc(2026, 7, 15, 14), "2026-03-01": utc(2026, 3, 1, 5),
            "2026-11-01 01:30": utc(2026, 11, 1, 5, 30), "2026-03-08 02:30": Rejected("skipped_hour"),
            "1/15/2026 3:04 PM": utc(2026, 1, 15, 20, 4), "2026-03-01T10:00:00.123456000Z": utc(2026, 3, 1, 10, 0, 0, 123_456),
            "Sun, 01 Mar 2026 10:00:00 -0330": utc(2026, 3, 1, 13, 30), "2026-03-01 10:00:00 UTC": utc(2026, 3, 1, 10),
            "9999-12-31T23:59:59Z": utc(9999, 12, 31, 23, 59, 59), "2026-03-01T10:00:00.1234567Z": Rejected("too_precise"),
            "2026-03-01T10:00:00+25:00": Rejected("invalid_timestamp"), "2026-03-01T": Rejected("invalid_timestamp"),
            "2026-03-01 10:00 EST": Rejected("invalid_timestamp"),
        },
    ),
    "uuid": (
        "uuid",
        {},
        {"{5C1F2E4A3B7D4E9A9C2F8A6D7E1B0C3F}": "5c1f2e4a-3b7d-4e9a-9c2f-8a6d7e1b0c3f", "5c1f2e4a": Rejected("invalid_uuid")},
    ),
    "json": (
        {"type": "json", "schema": {"type": ["object", "array"], "required": ["a"]}},
        {},
        {'{"a": [1.10, "é"]}': '{"a":[1.10,"é"]}', "[]": "[]", '{"b": 1}': Rejected("schema_mismatch"), "{oops": Rejected("invalid_json"), "": None},
    ),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["table", "records"])
def test_spellings(either, storage):
    either.settings(timezone="America/New_York")
    for name, (field, options, cases) in CASES.items():
        either.dataset(name, {"id": "int", "v": field}, storage=storage)
        either.source(name, name=name, path=f"inbox/{name}.jsonl", **options)
        either.write(
            f"inbox/{name}.jsonl", "\n".join(json.dumps({"id": line, "v": text}) for line, text in enumerate(cases, 1))
        )
    either.ingest()
    rejections = either.rejected("mapping", "line", "code")
    for name, (_, _, cases) in CASES.items():
        found = dict(either.rows(f'select id, v from "{name}"')) | {
            line: code for own, line, code in rejections if own == name
        }
        assert {text: found[line] for line, text in enumerate(cases, 1)} == cases


def test_a_rejection_lists_every_failing_field_and_no_value(space):
    space.table({"id": "string", "n": "int", "day": "date", "ok": "string"})
    space.load("id,n,day,ok\n1,secret1,secret2,fine\n")
    entry = space.rejection("R1")
    assert [(error["field"], error["code"]) for error in entry["errors"]] == [
        ("n", "invalid_int"),
        ("day", "invalid_date"),
    ]
    assert (entry["stage"], entry["error_type"], entry["original_key"]) == ("validate", "SCHEMA_VIOLATION", "1")
    assert "secret" not in entry["message"]
    assert b"secret" not in space.output_bytes()


@pytest.mark.slow
def test_spellings_that_many_rows_share(space, coded_columns):
    cases = {name: case for name, case in CASES.items() if all(isinstance(text, str) for text in case[2])}
    space.settings(timezone="America/New_York")
    for name, (field, options, spellings) in cases.items():
        space.dataset(name, {"id": "int", "v": field})
        space.source(name, name=name, path=f"inbox/{name}.jsonl", **options)
        rows = ({"id": line, "v": text} for line, text in enumerate([*spellings] * 4, 1))
        space.write(f"inbox/{name}.jsonl", "\n".join(map(json.dumps, rows)))
    space.ingest()
    rejections = space.rejected("mapping", "line", "code")
    assert len(cases) > 8
    for name, (_, _, spellings) in cases.items():
        found = dict(space.rows(f'select id, v from "{name}"'))
        found |= {line: code for own, line, code in rejections if own == name}
        assert [found[line] for line in sorted(found)] == [*spellings.values()] * 4


def test_advice_on_an_amount_fits_its_source_and_its_currency_cannot_be_swapped(space):
    space.table({"id": "string", "v": MONEY}, decimal_mark=",")
    space.load("id;v\n1;x\n2;1.200 EUR\n3;1\n")
    assert space.rejected("message") == [
        ("`v` must be a number, such as 12,50.",),
        ('`v` has a currency that the field does not list; if it holds that money, add `currency: "EUR"` to it.',),
    ]
    space.dataset("t", {"id": "string", "v": MONEY | {"currency": "EUR"}})
    assert space.command("rejects", "replay")[0] == 3
    assert space.column("select v from t order by id") == [1200, 1]
    space.dataset("t", {"id": "string", "v": MONEY | {"currency": "$"}})
    assert "holds amounts in EUR" in space.command("check")[2]
