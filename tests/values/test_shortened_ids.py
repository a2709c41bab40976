"""An id in a spreadsheet's shortened notation may stand for many, and so names nothing."""

from tests.support.space import subject

SHORTENED = "rounded_by_spreadsheet"


def test_a_string_key_rejects_shortened_ids_and_keeps_real_codes(space):
    space.table({"id": "string", "note": "string"})
    shortened, codes = ["4.00638E+12", '"4,00638E+12"', "4E+12", "4.00638e+12"], ["12E45", "1E5", "1.2E3", "A1E+12"]
    space.load("id,note\n" + "".join(f"{each},4.00638E+12\n" for each in shortened + codes))
    assert space.rejected("code") == [(SHORTENED,)] * 4
    assert sorted(space.column("select id from t")) == sorted(codes)


def test_a_number_key_rejects_every_shortened_form(space):
    space.table({"id": "long", "amount": "long"})
    space.load("id,amount\n4E+12,1\n4.00638e+12,1\n4.00638E+12,1\n1,4E+12\n")
    assert space.rejected() == [(2, SHORTENED), (3, SHORTENED), (4, SHORTENED)]
    assert space.column("select amount from t") == [4 * 10**12]


def test_a_snapshot_does_not_remove_the_record_that_a_shortened_id_may_mean(space):
    space.table({"id": "string"}, mode="snapshot")
    space.load("id\n4006381333931\nB\n", "a.csv")
    space.load("id\n4.00638E+12\nB\n", "b.csv")
    assert space.column("select id from t order by id") == ["4006381333931", "B"]


def test_a_parent_key_rejects_one(space):
    space.dataset("t", {"id": "string", "parent": "string"})
    template = {"id": "{{ item }}", "parent": "{{ msg.id }}"}
    space.mapping("m", "t", template, for_each="/lines", parent_key=["parent"])
    space.source("m")
    space.load('{"id": "4.00638E+12", "lines": ["a"]}\n', "f.jsonl")
    assert space.rejected() == [(1, SHORTENED)]


def test_a_relation_rejects_one(space):
    space.dataset("parents", {"id": "string"})
    space.source("parents", name="p", path="parents.csv")
    space.write("parents.csv", "id\n4006381333931\n")
    space.ingest()
    space.publish("parents")
    relation = {"fields": ["parent"], "dataset": "parents", "version": 1}
    space.table({"id": "string", "parent": "string"}, dataset={"relations": [relation]})
    space.load("id,parent\n1,4.00638E+12\n")
    assert space.rejected() == [(2, SHORTENED)]


def test_an_identifier_does_not_merge_strangers(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("id", "card"))
    space.source("m")
    space.load("id,card\nA,4.00638E+12\nB,4.00638E+12\nC,12E45\n")
    assert space.rejected() == [(2, SHORTENED), (3, SHORTENED)]
    assert space.column("select count(*) from legal_entities") == [1]
