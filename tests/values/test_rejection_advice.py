"""A rejection names what is wrong, and its advice works."""


def test_a_blank_default_on_a_key_part_gets_advice_that_works(space):
    space.table({"id": "string", "part": {"type": "string", "default": ""}}, key=("id", "part"))
    space.load("id,part\n1,\n")
    assert "a `default` that is not blank" in space.rejected("message")[0][0]
    space.edit("datasets/t.yaml", "default: ''", "default: none")
    space.replay()
    assert space.rows("select id, part from t") == [("1", "none")]


def test_only_rejects_show_names_an_undeclared_key_from_the_data(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", "{{ msg.record | to_json }}")
    space.source("m")
    space.load('{"record": {"id": "1", "ann@example.org": 1, "nul\\u0000": 2}}\n', "f.jsonl")
    entry = space.rejection("R1")
    assert [error["field"] for error in entry["errors"]] == ["ann@example.org", "nul\0"]
    assert entry["message"].count("`rowcall rejects show` names it") == 1
    assert "ann@example.org" in space.command("rejects", "show", "R1")[1].partition("Errors")[2]
    assert "ann@example.org" not in space.command("rejects", "list")[1]
    assert b"ann@example.org" not in space.output_bytes()


def test_the_key_is_named_for_the_rejected_element_of_a_csv_cell(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", "{{ item | to_json }}", for_each="/items")
    space.source("m")
    space.load('items,n\n"[{""id"": 1, ""one"": 1}, {""id"": 2, ""two"": 2}]",1\n')
    assert [error["field"] for error in space.rejection("R2")["errors"]] == ["two"]
