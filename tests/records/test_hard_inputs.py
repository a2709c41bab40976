"""Inputs that have broken other loaders, on both warehouses."""

import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from rowcall import DefinitionError
from tests.support.space import subject

TEXT = {"id": "string", "v": "string"}
BIG = "70000000000000000001", "70000000000000000002"


def test_leading_zeros_keep_keys_apart(either):
    either.table({"code": "string"}, key=["code"])
    assert either.counts("code\n0042\n42\n") == {"read": 2, "created": 2}
    assert either.column("select code from t order by 1") == ["0042", "42"]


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


def test_a_stray_quote_is_text(space):
    space.table({"sku": "string", "size": "string"}, key=["sku"])
    space.load('sku,size\nA,5" bolt\nB,nut\n')
    assert space.rows("select sku, size from t order by 1") == [("A", '5" bolt'), ("B", "nut")]


def test_each_bad_line_costs_only_itself(space):
    space.table(TEXT)
    counts = space.counts('id,v\n1,a\n2\n3,b,c\n4,"open\n5,e\n6,"two\nlines"\n7,"x"y\n8,h\n')
    assert counts == {"read": 8, "rejected": 4, "created": 4}
    assert space.rejected() == [
        (3, "too_few_cells"),
        (4, "too_many_cells"),
        (5, "unclosed_quote"),
        (9, "misplaced_quote"),
    ]
    assert space.rows("select id, v, _line from t_history order by 1") == [
        ("1", "a", 2),
        ("5", "e", 6),
        ("6", "two\nlines", 7),
        ("8", "h", 10),
    ]
    assert space.rejection("R3")["original"] == '4,"open'


def test_one_broken_json_line(space):
    space.table(TEXT)
    space.load('{"id": "1"}\n{"id": "2", \n\n[3]\n{"id": "4"}\n', "f.jsonl")
    assert space.rejected() == [(2, "invalid_json"), (4, "not_an_object")]
    assert space.column("select id from t order by 1") == ["1", "4"]


def test_columns_bind_by_name(space):
    space.table({"id": "string", "country": "string"})
    space.load("\ufeff COUNTRY ,Id\nNA,1\n")
    assert space.rows("select id, country from t") == [("1", "NA")]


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


@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_commas(space, separator):
    space.table({"id": "string", "v": {"type": "decimal", "precision": 9, "scale": 3}})
    space.load("id;v\n1;12,50\n2;1.234\n".replace(";", separator))
    assert space.rows("select id, v from t") == [("1", Decimal("12.5"))]
    assert "`decimal_mark`" in space.rejections()[0]["message"]
    assert space.replay()["batches"][0]["mappings"]["t"]["rejected"] == 1
    space.source("t", decimal_mark=",")
    space.replay()
    assert space.column("select v from t order by id") == [Decimal("12.5"), Decimal(1234)]


def test_no_cell_can_add_a_key(space):
    space.dataset("t", TEXT | {"admin": "string", "n": "int", "fee": "int"})
    space.mapping("m", "t", '{"id": "{{ msg.id }}", "v": "{{ msg.x }}", "n": {{ msg.n }}}')
    space.source("m")
    space.load('id,x,n\n1,"6"" pipe",\n2,C:\\new,\n3,""", ""admin"": ""yes",\n4,a,"1, ""fee"": 0"\n')
    assert space.rows("select v, admin, fee from t order by id") == [
        (text, None, None) for text in ('6" pipe', "C:\\new", '", "admin": "yes')
    ]
    assert space.rejected() == [(5, "invalid_int")]


def test_ids_that_postgres_would_cut_alike(either):
    for ending in "ab":
        either.dataset("x" * 60 + ending, TEXT)
    with pytest.raises(DefinitionError, match="55 bytes"):
        either.check()


@pytest.mark.parametrize("storage", ["table", "records"])
def test_awkward_field_names(either, storage):
    names = [
        "order",
        "user",
        "pivot",
        "row",
        "hash",
        "index",
        "line",
        "entity",
        "keys",
        "values",
        "payload",
        "Unit Price",
        "größe",
    ]
    either.table(
        dict.fromkeys(names, "string"), key=["order"], dataset={"storage": storage, "adapters": [{"type": "csv"}]}
    )
    for values in (["order", *(name + ending for name in names[1:])] for ending in "12"):
        either.load(f"{','.join(names)}\n{','.join(values)}\n")
        assert either.sql("select * from t").row(0)[: len(names)] == tuple(values)
    assert len(either.why("t", "order")["versions"]) == 2


def test_a_huge_key_is_rejected_alike(either):
    either.table(TEXT)
    longest = os.urandom(1_000).hex()
    assert either.counts(f"id,v\n{os.urandom(2_500).hex()},a\n{longest},b\n") == {
        "read": 2,
        "rejected": 1,
        "created": 1,
    }
    assert either.rejected() == [(2, "key_too_long")]


def test_composite_keys_never_collide(either):
    either.table({"a": "string", "b": "string"}, key=["a", "b"])
    assert either.counts("a,b\n71,5\n7,15\na|b,c\na,b|c\nx\\,|y\nx\\|,y\n,z\n") == {
        "read": 7,
        "created": 6,
        "rejected": 1,
    }
    assert either.why("t", "a|b", "c")["key"] == "a\\|b|c"
    assert either.rejected() == [(8, "required")]


def test_the_later_line_of_a_key_lands(either):
    either.table(TEXT)
    assert either.counts("id,v\n1,first\n1,second\n") == {"read": 2, "created": 1, "stale": 1}
    assert either.column("select v from t_history") == ["second"]


def test_a_key_that_returns_to_a_snapshot_is_live(either):
    either.table(TEXT, mode="snapshot")
    assert either.counts("id,v\nP,1\nQ,1\n") == {"read": 2, "created": 2}
    assert either.counts("id,v\nQ,1\n") == {"read": 1, "unchanged": 1, "removed": 1}
    assert either.counts("id,v\nP,1\nQ,1\n") == {"read": 2, "created": 1, "unchanged": 1}
    assert either.column("select id from t order by 1") == ["P", "Q"]


def test_an_unchanged_row_still_outranks_a_late_file(either):
    either.table(TEXT, path="inbox/{date}.csv")
    either.load("id,v\n1,A\n", "2026-03-01.csv")
    assert either.counts("id,v\n1,A\n", "20260303.csv") == {"read": 1, "unchanged": 1}
    assert either.counts("id,v\n1,B\n", "2026-03-02.csv") == {"read": 1, "stale": 1}
    assert either.rows("select v, occurred_at::date::text from t") == [("A", "2026-03-01")]


def test_an_old_modification_time_hides_nothing(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.sources.files.CLOCK_GRAIN_SECONDS", 0)
    space.table(TEXT)
    for value in "ab":
        os.utime(space.write("inbox/f.csv", f"id,v\n1,{value}\n"), (10**9, 10**9))
        space.ingest()
        assert space.column("select v from t") == [value]
    assert space.ingest() == {"status": "completed", "batches": []}


def test_null_in_an_optional_enum(either):
    either.table({"id": "string", "v": {"type": "enum", "values": ["a"]}})
    assert either.counts('{"id": "1", "v": null}', "f.jsonl") == {"read": 1, "created": 1}


def test_formulas_are_defused_and_numbers_are_not(either):
    either.table(TEXT | {"n": "int"}, dataset={"adapters": [{"type": "csv", "columns": ["v", "n"]}]})
    either.load("id,v,n\n1,=1+1,-5\n2,+12125550100,\n3,@x,\n4,-2.5,\n5,-2+3,\n6,\\.,\n")
    assert (either.path / "out/t.csv").read_text() == "v,n\n'=1+1,-5\n+12125550100,\n'@x,\n-2.5,\n'-2+3,\n\\.,\n"


@pytest.mark.parametrize("member", ["N/A", "M1"])
def test_one_member_id_does_not_make_one_patient(either, member):
    either.dataset("t", {"id": "string"})
    either.mapping("m", "t", None, mdm_input_config=subject("id", "member_id"))
    either.source("m")
    assert either.counts("id,member_id\n" + "".join(f"p{n},{member}\n" for n in range(10_000)))["created"] == 10_000
    assert either.rows("select count(distinct legal_entity_id), (select count(*) from legal_entities) from t") == [
        (10_000, 10_000)
    ]
