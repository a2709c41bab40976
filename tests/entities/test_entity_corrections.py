"""Entities stay right when rows are rejected, templates are fixed and merges are undone."""

import json

import pytest

from tests.support.linking import groups, link
from tests.support.space import subject


def test_a_rejected_row_does_not_make_another_identifier_shared(linked):
    link(linked, 1, a="p:1 p:9", b="p:2 p:9", c="p:9 m:5", d="p:3 m:5", e="m:5")
    assert linked.rejected() == [(3, "identity_conflict")]
    assert groups(linked) == ["a", "b", "de"]


def test_a_create_is_no_duplicate_of_a_row_that_was_rejected(linked):
    linked.dataset("t", {"id": "string", "v": "int"}, record_types=["created"], schema_version=2)
    rows = [("a", "p:1 m:9"), ("b", "p:2 m:9"), ("c", "m:9"), ("c", "p:3")]
    lines = (json.dumps({"id": key, "v": line, "ids": ids.split()}) for line, (key, ids) in enumerate(rows, 1))
    linked.load("\n".join(lines), "2026-03-01.jsonl")
    assert (linked.rejected(), linked.column("select v from t order by v")) == ([(3, "identity_conflict")], [1, 2, 4])


def test_a_split_does_not_part_those_who_stay(linked):
    link(linked, 1, a="p:1 email:x", b="q:2 email:x", c="r:3 email:x")
    code, out, _ = linked.command("entity", "split", "p:1")
    owners = {words[-1]: words[0] for words in map(str.split, out.partition("Identifiers")[2].splitlines()) if words}
    assert (code, owners["1"] != owners["2"] == owners["3"] == owners["x"]) == (0, True)
    link(linked, 2, a="p:1 email:x", b="q:2 email:x", c="r:3 email:x", d="email:x")
    assert groups(linked) == ["a", "bcd"]


def test_a_merge_holds_when_an_entity_began_with_another_identifier(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", None, mdm_input_config=subject("pid", "email"))
    space.source("m")
    space.load("id,pid,email\na,,x@y.z\nb,P1,x@y.z\nc,P2,\n")
    assert space.command("entity", "merge", "P1", "P2")[0] == 0
    assert space.column("select count(distinct legal_entity_id) from t") == [1]


@pytest.mark.slow
@pytest.mark.parametrize("newest", ["Wrong", "Right"])
def test_one_backfill_brings_back_the_value_under_one_that_it_blanks(either, newest):
    def declare(name):
        identifications = [{"uri": "u", "id_type": "p", "id_number": "{{ msg.id }}"}]
        either.mapping("m", "legal_entity", {"last_name": name, "identifications": identifications})
        either.source("m", path="inbox/{date}.csv")

    declare("{{ msg.name }}{% if msg.ok == 'n' %}{% endif %}")
    for day, row in enumerate(["Old,y", "Right,y", f"{newest},n"], 1):
        either.load(f"id,name,ok\n1,{row}\n", f"2026-03-0{day}.csv")
    declare("{% if msg.ok == 'y' %}{{ msg.name }}{% endif %}")
    for _ in range(2):
        either.backfill("s", "2026-03-01", "2026-03-03")
        assert either.column("select last_name from legal_entities") == ["Right"]
