"""A value lands exactly as the file has it, or its row is rejected: nothing is rounded, cut or guessed."""

import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest

TEXT = {"id": "string", "v": "string"}
BIG = "70000000000000000001", "70000000000000000002"


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
def test_huge_integers_are_exact_or_rejected(either, name):
    either.dataset("t", {"id": "string", "d": {"type": "decimal", "precision": 30, "scale": 0}})
    either.dataset("longs", {"id": "long"})
    either.source("t", "longs")
    lines = [f'{{"id": {n}, "d": {n}}}' for n in BIG] if name == "f.jsonl" else ["id,d", *(f"{n},{n}" for n in BIG)]
    either.load("\n".join(lines), name)
    assert either.rows("select id, d from t order by 1") == [(n, Decimal(n)) for n in BIG]
    assert either.rejected("mapping", "code") == [("longs", "out_of_range")] * 2


def test_json_numbers_keep_their_digits(either):
    either.table({"id": "string", "d": {"type": "decimal", "precision": 19, "scale": 2}, "j": "json"})
    either.load(
        '{"id": 12345678901234567.89, "d": 12345678901234567.89}\n{"id": 0.10, "d": 0.10, "j": {"n": [1.50]}}',
        "f.jsonl",
    )
    assert either.rows("select id, d, j from t order by d") == [
        ("0.10", Decimal("0.10"), '{"n":[1.50]}'),
        ("12345678901234567.89", Decimal("12345678901234567.89"), None),
    ]


def test_late_misfits_and_late_keys(space):
    space.table({"id": "int", "n": "int", "late": "string"})
    good = [f'{{"id": {n}, "n": 1}}' for n in range(50_000)]
    tail = ['{"id": -1, "n": 2.6}', '{"id": -2, "n": true}', '{"id": -3, "late": "seen"}']
    assert space.counts("\n".join(good + tail), "f.jsonl") == {"read": 50_003, "created": 50_001, "rejected": 2}
    assert space.rejected() == [(50_001, "too_precise"), (50_002, "invalid_int")]
    assert space.rows("select id, late from t where late is not null") == [(-3, "seen")]


def test_decimals_are_never_rounded(either):
    either.table({"id": "string", "v": {"type": "decimal", "precision": 6, "scale": 2}})
    either.load("id,v\na,4.129\nb,4.120\nc,10000.00\n")
    assert either.rejected() == [(2, "too_precise"), (4, "out_of_range")]
    assert either.rows("select id, v from t") == [("b", Decimal("4.12"))]


def test_nul_is_rejected_and_kept(either):
    either.table(TEXT | {"j": "json"})
    either.load('id,v,j\n1,a\0b,\n2,ok,\n3,x,"[""\\u0000""]"\n4\0,y,\n')
    assert either.rejected() == [(2, "nul_character"), (4, "nul_character"), (5, "nul_character")]
    assert either.rejection("R1")["original"] == "1,a\0b,"
    assert either.column("select id from t") == ["2"]


def test_an_offset_is_kept_whatever_the_host_zone(either):
    either.table({"id": "string", "at": "timestamp"})
    either.write("inbox/f.csv", "id,at\n1,2031-05-04T10:00:00+05:30\n")
    assert either.process("ingest", env=os.environ | {"TZ": "Asia/Tokyo", "PGTZ": "Asia/Tokyo"}).wait() == 0
    assert either.column('select "at" from t') == [datetime(2031, 5, 4, 4, 30, tzinfo=UTC)]


def test_an_ambiguous_date_names_the_option(space):
    space.table({"id": "string", "day": "date"})
    space.load("id,day\n1,03/02/2026\n")
    ((message,),) = space.rejected("message")
    assert "`dates`" in message
    assert "`format`" in message


def test_null_in_an_optional_enum(either):
    either.table({"id": "string", "v": {"type": "enum", "values": ["a"]}})
    assert either.counts('{"id": "1", "v": null}', "f.jsonl") == {"read": 1, "created": 1}
