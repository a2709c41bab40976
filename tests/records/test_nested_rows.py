"""`for_each` with `parent_key`: a parent's children follow its newest row, however that row comes to land."""

import json
import random
import string

import pytest

LINE = {"o": "{{ msg.o }}", "k": "{{ item.k }}", "n": "{{ item.n }}"}


def declare(space, kind="int", maximum=5, mappings=("items",), source=None, **options):
    space.dataset("t", {"o": "string", "k": kind, "n": {"type": "int", "maximum": maximum}}, key=["o", "k"])
    for name in mappings:
        space.mapping(name, "t", LINE, for_each=f"/{name}", parent_key=["o"], **options)
    space.source(*mappings, **source or {})


def order(*keys, o="A", **more):
    return (
        json.dumps({"o": o, "items": [each if isinstance(each, dict) else {"k": each} for each in keys], **more}) + "\n"
    )


def children(space):
    return space.column("select o || k from t order by 1")


def respell(space, mapping="items"):
    space.edit(f"mappings/{mapping}.yaml", "item.k", 'item.k | remove: "#"')


def test_a_replay_removes_the_children_that_a_rejection_had_spared(either):
    declare(either, mappings=("items", "extras"))
    either.load(order(1, 2, 3, extras=[{"k": 8}, {"k": 9}]), "a.jsonl")
    either.load(order(1, "#4", extras=[{"k": 9}]), "b.jsonl")
    assert children(either) == ["A1", "A2", "A3", "A8", "A9"]
    respell(either)
    assert either.replay()["batches"][0]["mappings"]["items"]["removed"] == 3
    assert children(either) == ["A1", "A4", "A9"]


@pytest.mark.slow
def test_a_replay_of_one_child_spares_those_that_are_still_rejected(space):
    declare(space)
    space.load(order(1, 2, 3), "a.jsonl")
    space.load(order({"k": 1, "n": 9}, "#4", "#2"), "b.jsonl")
    respell(space)
    space.replay("R2")
    assert children(space) == ["A1", "A2", "A3", "A4"]
    space.replay("R3")
    assert children(space) == ["A1", "A2", "A4"]


def test_a_replay_of_an_older_row_removes_nothing(space):
    declare(space)
    space.load(order("#1"), "a.jsonl")
    space.load(order(2, 3), "b.jsonl")
    respell(space)
    assert space.replay()["batches"][0]["mappings"]["items"]["stale"] == 1
    assert children(space) == ["A2", "A3"]


def test_a_backfill_by_a_column_removes_children_only_within_its_dates(either):
    declare(either, source={"occurred_at": "at"})
    either.load(order(1, 2, at="2026-03-01") + order(1, 2, o="B", at="2026-03-05"), "a.jsonl")
    declare(either, source={"occurred_at": "at"}, filter_template="{% if item.k == 2 %}void{% endif %}")
    either.backfill("s", "2026-03-01", "2026-03-02")
    assert children(either) == ["A1", "B1", "B2"]


@pytest.mark.parametrize(
    ("test", "later", "left"),
    [
        ("msg.draft or item.k == 2", order(3, draft=True), ["A1"]),
        ("msg.draft or item.k == 2", order(2, draft=False), []),
        ("msg.draft or item.k == blank", order(draft=False), []),
        ("msg.draft", order(draft=True), ["A1"]),
    ],
)
def test_a_row_that_is_filtered_whole_keeps_its_children(space, test, later, left):
    declare(space, filter_template=f"{{% if {test} %}}skip{{% endif %}}")
    space.load(order(1, draft=False), "a.jsonl")
    space.load(later, "b.jsonl")
    assert children(space) == left


def test_one_mappings_rejection_spares_children_though_another_is_sure(either):
    declare(either, mappings=("items", "extras"))
    for name, second in (("a.jsonl", 2), ("b.jsonl", "two")):
        either.load(order(1, second, extras=[{"k": 9}]), name)
    assert children(either) == ["A1", "A2", "A9"]


def test_a_parent_key_too_long_to_index_rejects_its_rows(either):
    declare(either)
    either.edit("datasets/t.yaml", "  - o\n", "")
    long = "".join(random.Random(0).choices(string.ascii_letters, k=5_000))
    either.load(order(1, o=long) + order(o=long + "x") + order(2), "a.jsonl")
    assert (children(either), either.rejected()) == (["A2"], [(1, "key_too_long")])


@pytest.mark.parametrize("pointer", ["/itms", "/order/itms", "/ordr/items"])
def test_a_for_each_that_no_row_has_refuses_the_file(space, pointer):
    declare(space)
    space.edit("mappings/items.yaml", "/items", pointer)
    rows = order(1, order={"items": []}) * 2
    assert "`for_each`" in space.refusal(rows, "a.jsonl")
    space.source("items", optional_columns=[pointer[1:].replace("/", ".")])
    assert space.counts(rows, "a.jsonl") == {}


DELETING = "{% if msg.gone %}deleted{% endif %}"


@pytest.mark.parametrize("deleting", ["parent", "items"])
def test_a_file_of_tombstones_needs_no_array(space, deleting):
    declare(space, **{"record_type": DELETING} if deleting == "items" else {})
    space.dataset("parents", {"id": "string"})
    space.mapping(
        "parent", "parents", {"id": "{{ msg.o }}"}, **{"record_type": DELETING} if deleting == "parent" else {}
    )
    space.source("parent", "items")
    space.load(order(1, 2) + order(3, o="B"), "a.jsonl")
    tombstone = '{"o": "A", "gone": true}\n'
    assert (space.counts(tombstone, "b.jsonl"), children(space)) == ({"removed": 2}, ["B3"])
    assert "no column `items`" in space.refusal(tombstone + '{"o": "B", "itms": []}', "c.jsonl")


def test_elements_with_one_key_are_warned_of_and_can_be_keyed_by_their_place(space):
    declare(space)
    twins = order({"k": 1, "n": 1}, {"k": 1, "n": 2}, 7, 7) + order({"k": 1, "n": 3}, o="B")
    (warning,) = space.load(twins, "a.jsonl")["warnings"]
    assert (warning["code"], warning["count"]) == ("conflicting_keys", 1)
    assert "{{ item_number }}" in warning["message"]
    space.edit("mappings/items.yaml", "item.k", "item_number")
    assert not space.load(twins + order(o="B"), "b.jsonl")["warnings"]
    assert space.rows("select k, n from t order by k") == [(1, 1), (2, 2), (3, None), (4, None)]


def test_a_replayed_element_is_stale_where_a_later_one_of_its_line_has_its_key(space):
    declare(space)
    space.load(order({"k": 1, "n": 9}, {"k": 1, "n": 1}, {"k": 1, "n": 2}), "a.jsonl")
    declare(space, maximum=9)
    (batch,) = space.json("rejects", "replay")[1]["batches"]
    assert (batch["mappings"]["items"]["stale"], space.column("select n from t")) == (1, [2])
