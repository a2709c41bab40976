"""A `*` in `for_each` stands for every element of an array on the way to the items."""

import json


def declare(space, pointer="/boxes/*/lines", **source):
    space.dataset("t", {"o": "string", "k": "int", "n": "int"}, key=["o", "k"])
    template = {"o": "{{ msg.o }}", "k": "{{ item }}", "n": "{{ item_number }}"}
    space.mapping("m", "t", template, for_each=pointer, parent_key=["o"])
    space.source("m", **source)


def order(name, *boxes, key="lines"):
    return json.dumps({"o": name, "boxes": [{} if box is None else {key: box} for box in boxes]}) + "\n"


def children(space):
    return space.column("select o || k from t order by 1")


def test_item_number_counts_through_all_of_a_rows_arrays(space):
    declare(space)
    assert space.counts(order("A", [7, 8], [], None, [9]) + order("B") + order("C", [1]), "a.jsonl") == {
        "read": 4,
        "created": 4,
    }
    assert space.rows("select o, k, n from t order by 1, 2") == [("A", 7, 1), ("A", 8, 2), ("A", 9, 3), ("C", 1, 1)]


def test_several_stars_and_a_cell_of_json(space):
    declare(space, "/boxes/*/lines/*")
    space.load('o,boxes\nA,"[{""lines"": [[1], [2, 3]]}, {""lines"": [[4]]}]"\n')
    assert space.rows("select k, n from t order by k") == [(1, 1), (2, 2), (3, 3), (4, 4)]


def test_a_value_that_is_no_array_at_any_level_rejects_the_row_and_spares_its_children(space):
    declare(space)
    space.load(order("A", [1]) + order("B", [1]), "a.jsonl")
    space.load(order("A", [2], 3) + '{"o": "B", "boxes": {"lines": [2]}}\n', "b.jsonl")
    assert space.rejected() == [(1, "not_an_array"), (2, "not_an_array")]
    assert children(space) == ["A1", "B1"]


def test_children_that_a_newer_row_lacks_are_removed(space):
    declare(space)
    space.load(order("A", [1], [2]) + order("B", [1]), "a.jsonl")
    space.load(order("A", [], [2]), "b.jsonl")
    space.load(order("B"), "c.jsonl")
    assert children(space) == ["A2"]


def test_a_replay_finds_its_item_again(space):
    declare(space)
    space.load(order("A", [1], [2, "#3"]), "a.jsonl")
    space.edit("mappings/m.yaml", "{{ item }}", '{{ item | remove: "#" }}')
    assert space.replay()["batches"][0]["mappings"]["m"]["read"] == 1
    assert space.rows("select k, n from t order by k") == [(1, 1), (2, 2), (3, 3)]


def test_a_renamed_key_at_either_level_refuses_the_file(space):
    declare(space)
    space.load(order("A", [1]), "a.jsonl")
    assert "`boxes.*.lines`" in space.refusal(order("A", [1], key="rows"), "b.jsonl")
    assert "`boxes.*.lines`" in space.refusal(order("A", [1]).replace("boxes", "crates"), "c.jsonl")
    assert children(space) == ["A1"]


def test_a_row_with_an_empty_array_does_not_hide_a_renamed_key(space):
    declare(space)
    space.load(order("A", [1]), "a.jsonl")
    assert "`boxes.*.lines`" in space.refusal(order("A", [1], key="rows") + order("B"), "b.jsonl")
    assert children(space) == ["A1"]


def test_check_refuses_a_star_in_place_of_the_row(space):
    declare(space, "/*/lines")
    assert "Put the key of an array before the `*`" in space.command("check")[2]


def test_a_number_in_the_pointer_is_an_index_or_a_key_for_each_row_by_itself(space):
    declare(space, "/boxes/0")
    space.load('{"o": "A", "boxes": [[1]]}\n{"o": "B", "boxes": {"0": [2]}}\n', "a.jsonl")
    assert children(space) == ["A1", "B2"]
