"""Cases where a plausible shortcut lands a wrong value, loses a record or shows a restricted one."""

import json
import random
import string
from decimal import Decimal

import pytest

TEXT = {"id": "string", "v": "string"}
PRICE = {"id": "string", "p": {"type": "decimal", "scale": 3}}


def test_a_decimal_comma_applies_only_to_the_files_own_text(space):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": '{{ msg.p | default: "2.205" | replace: "k", "." }}'})
    space.source("m", decimal_mark=",")
    space.load("id;p\n1;1.234\n2;\n3;2k125\n")
    space.load('{"id":"4","p":1.125}\n{"id":"5","p":"1.125"}\n', "g.jsonl")
    assert space.column("select p from t order by id") == [*map(Decimal, ["1234", "2.205", "2.125", "1.125", "1125"])]


def test_a_currency_sign_does_not_hide_a_decimal_comma(space):
    space.table({"id": "string", "p": {"type": "decimal", "currency": "€"}})
    space.load('id,p\n1,"12,50 €"\n2,1.234 €\n')
    assert space.rejected() == [(3, "ambiguous_number")]


def test_another_array_is_not_taken_for_the_records(space):
    space.table(TEXT)
    assert "records_at" in space.refusal('{"data":[],"errors":[{"id":"e1","v":"x"}]}', "a.json")
    space.load('{"id":"o1","v":"x","lines":[{"id":"l1","v":"a"}]}', "b.json")
    assert space.column("select id from t") == ["o1"]


def test_a_long_value_fits_a_queryable_field(new_space):
    space = new_space()
    space.table({"id": "string", "v": {"type": "string", "queryable": True}})
    long = "".join(random.Random(0).choices(string.ascii_letters, k=20_000))
    assert space.counts(f"id,v\n1,{long}\n2,b\n")["created"] == 2


def test_replaying_a_duplicate_create_does_not_overwrite(space):
    space.dataset("t", TEXT, record_types=["t.created"])
    space.mapping("m", "t", {"id": "{{ item.id }}", "v": "{{ item.v }}"}, for_each="/items")
    space.source("m")
    space.load(json.dumps({"items": [{"id": "1", "v": "first"}, {"id": "1", "v": "second"}]}), "f.jsonl")
    space.command("rejects", "replay")
    assert (space.column("select v from t"), space.rejected("code")) == (["first"], [("duplicate_key",)])


def test_each_mapping_keeps_its_own_row_keyed_record(space):
    space.dataset("t", {"v": "string"}, key=None)
    for name in "ab":
        space.mapping(name, "t", {"v": f"{{{{ msg.{name} }}}}"})
    space.source("a", "b")
    space.load("a,b\nx,y\n")
    assert space.column("select v from t order by v") == ["x", "y"]


def test_a_new_revision_replaces_row_keyed_records_despite_a_bad_line(space):
    space.table({"v": "string", "n": "int"}, key=None)
    space.load("v,n\nx,1\ny,2\nz,3\nw,4\n")
    space.load("v,n\nw,4\nshort\nq,bad\n")
    assert space.column("select v from t") == ["w"]


def test_a_csv_that_is_no_longer_declared_is_deleted(space):
    space.table(TEXT, dataset={"adapters": [{"type": "csv", "path": "old.csv"}]})
    space.load("id,v\n1,a\n")
    space.edit("datasets/t.yaml", "old.csv", "new.csv")
    space.rebuild()
    assert [path.name for path in (space.path / "out").glob("*.csv")] == ["new.csv"]


@pytest.mark.parametrize("name", ["batches", "t_v1", "pg_class"])
def test_a_dataset_cannot_take_the_name_of_a_view(space, name):
    space.dataset("t", TEXT)
    space.dataset(name, TEXT)
    assert space.command("check")[0] == 2


def test_a_second_header_in_another_order_refuses_the_file(space):
    space.table(TEXT)
    assert "reordered_header" in space.refusal("id,v\n1,a\nv,id\nb,2\n")


@pytest.mark.parametrize("value", ["{% if msg.v %}a{% else %}zz{% endif %}", "{{ msg.v | default: 'zz' }}"])
def test_check_sees_an_enum_literal_in_a_branch_or_default(space, value):
    space.dataset("t", {"id": "string", "e": {"type": "enum", "values": ["a"]}})
    space.mapping("m", "t", f'{{"id": "{{{{ msg.id }}}}", "e": "{value}"}}')
    space.source("m")
    code, out, err = space.command("check")
    assert (code != 0, "no value `zz`" in out + err) == (True, True)
