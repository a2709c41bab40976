"""A relation rejects orphans, through a pinned version of the parent's read contract."""

import json

import pytest

from tests.support.space import STORAGES

PARENT = {"id": "int", "region": "string", "code": "string"}


def declare_child(space, version=1, fields=("parent",), kind="long", **relation):
    relations = [{"fields": list(fields), "dataset": "parents", "version": version, **relation}]
    space.dataset("children", {"id": "string", "parent": kind, "text": "string"}, relations=relations)
    space.source("children", name="a", path="inbox/child*")


def published(space, key=("id",), storage="table", **terms):
    space.dataset("parents", PARENT, key, storage=storage)
    space.mapping("parent", "parents", None, record_type="{{ msg.op }}")
    space.source("parent", name="z", path="inbox/parent*", optional_columns=["op"])
    space.load("id,region,code\n1,n|w,x\n", "parent1.csv")
    space.publish("parents", **terms)
    return space


@STORAGES
def test_an_orphan_is_rejected_and_lands_once_its_parent_exists(either, storage):
    declare_child(published(either, storage=storage))
    assert either.counts("id,parent,text\na,01,\nb,2,\nc,,\n", "child1.csv") == {"read": 3, "created": 2, "rejected": 1}
    either.replay()
    assert either.rejected("line", "stage", "code") == [(3, "validate", "relation_not_found")]
    either.load("id,region,code\n2,s,y\n", "parent2.csv")
    assert either.replay()["status"] == "completed"
    assert either.column("select id from children order by id") == ["a", "b", "c"]


def test_an_orphan_outranks_no_row_that_has_its_parent(space):
    declare_child(published(space))
    space.load("id,parent,text\na,1,kept\na,2,orphan\n", "child1.csv")
    assert space.column("select text from children") == ["kept"]


def test_parents_load_and_replay_first(space):
    declare_child(published(space))
    space.write("inbox/child1.csv", "id,parent,text\na,2,\nb,3,\n")
    space.write("inbox/parent2.csv", "id,region,code\n2,s,y\n")
    assert [batch["source"] for batch in space.ingest()["batches"]] == ["z", "a"]
    space.load("id,region,code\n#3,s,z\n", "parent3.csv")
    space.mapping("parent", "parents", {"id": '{{ msg.id | remove: "#" }}'})
    assert (space.replay()["status"], space.column("select count(*) from children")) == ("completed", [2])


def test_a_parent_in_the_same_file_counts_only_if_it_lands(either):
    declare_child(published(either))
    either.mapping("child", "children", {"id": "{{ item }}", "parent": "{{ msg.id }}"}, for_each="/children")
    either.source("child", "parent", name="a", path="inbox/both*")
    rows = [{"id": 2}, {"id": 3, "code": ["bad"]}, {"id": 1, "op": "deleted"}]
    either.load("\n".join(json.dumps(row | {"children": [f"of {row['id']}"]}) for row in rows), "both.jsonl")
    assert either.column("select id from children") == ["of 2"]
    assert either.rejected("line", mapping="child") == [(2,), (3,)]


@pytest.mark.parametrize("own_key", [("region", "id"), ("code",)])
def test_a_relation_matches_a_key_of_several_fields(either, own_key):
    declare_child(published(either, own_key), fields=("parent", "text"), references=["id", "region"], version=2)
    either.publish("parents", key=["id", "region"])
    either.load("id,parent,text\na,1,n|w\nb,1,n\n", "child1.csv")
    assert either.rejected() == [(3, "relation_not_found")]


@pytest.mark.parametrize(
    ("terms", "relation", "code", "advice"),
    [
        ({"anchored": True}, {}, "relation_anchored", "--key"),
        ({}, {"version": 2}, "relation_unpublished", "version: 1"),
        ({}, {"references": ["code"]}, "relation_key_not_permitted", "[id]"),
        ({}, {"fields": ["parent", "text"]}, "relation_key_not_permitted", "[id]"),
        ({}, {"kind": "string"}, "relation_type_mismatch", "one type"),
        ({}, {"fields": ["parnt"]}, "unknown_field", "`parent`"),
        ({}, {"dataset": "parnts"}, "unknown_dataset", "`parents`"),
        ({}, {"dataset": "children"}, "relation_cycle", "Remove"),
    ],
)
def test_a_relation_that_cannot_be_held_stops_the_run(space, terms, relation, code, advice):
    declare_child(published(space, **terms), **relation)
    space.write("inbox/parent2.csv", "id,region,code\n2,s,y\n")
    for command in ("check", "ingest"):
        exit_code, printed = space.json(command)
        (error,) = printed["errors"]
        assert (exit_code, error["code"], error["file"], advice in error["message"]) == (
            2,
            code,
            "datasets/children.yaml",
            True,
        )
    assert len(space.batches()) == 1


def test_a_relation_waits_for_its_parent_to_be_published_and_is_never_retargeted(space):
    space.dataset("parents", PARENT)
    space.source("parents", name="z", path="inbox/parent*")
    space.write("inbox/parent1.csv", "id,region,code\n1,n,x\n")
    declare_child(space)
    assert space.json("ingest")[1]["errors"][0]["code"] == "relation_unpublished"
    space.ingest("z")
    space.publish("parents")
    assert space.counts("id,parent,text\na,1,\n", "child1.csv") == {"read": 1, "created": 1}
    assert "pins version 2" in space.command("publish", "parents", "--key", "code")[2]
    assert space.json("ingest")[1]["errors"][0]["code"] == "relation_stale"
    assert space.json("unpublish", "parents")[1]["errors"][0]["code"] == "dataset_in_use"


def test_a_parent_that_the_same_snapshot_removes_has_no_new_children(space):
    declare_child(published(space))
    space.mapping("parent", "parents", None, filter_template="{% if msg.code == 'x' %}closed{% endif %}")
    space.mapping("child", "children", {"id": "{{ msg.region }}", "parent": "{{ msg.id }}"})
    space.source("parent", "child", name="z", path="inbox/parent*", mode="snapshot")
    space.load("id,region,code\n1,a,x\n2,b,y\n", "parent2.csv")
    assert (space.rejected(), space.column("select id from parents")) == ([(2, "relation_not_found")], [2])
