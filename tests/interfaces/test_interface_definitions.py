"""What loads as an interface, an implementation or a type, and what is said about the rest."""

import json
import subprocess
import sys

import pytest

from tests.support.interfaces import TEXT, claim, codes, inline, interface, markdown, problems, record, type_file

PERSON = record({"name": TEXT, "age": {"type": "integer"}})
TASK = record(
    {
        "title": TEXT,
        "due": {"type": "string", "format": "date"},
        "state": {"enum": ["open", "done"]},
        "owner": PERSON,
        "crew": {"type": "array", "items": PERSON},
        "tags": {"type": "array", "items": TEXT},
        "Title": TEXT,
        "_dataset": TEXT,
    },
    "title",
)
FIELDS = {
    "id": "string",
    "n": "int",
    "at": "timestamp",
    "colour": {"type": "enum", "values": ["red"]},
    "ssn": {"type": "string", "sensitivity": "restricted"},
    "blob": "json",
    "people": {"type": "json", "schema": {"type": "array", "items": PERSON}},
    "others": {"type": "json", "schema": {"type": "array", "items": PERSON}},
}


def by_reference(path):
    return {"dialect": "json-schema-2020-12", "ref": path}


def digest_of(space, content):
    space.write("_contracts/a.md", content)
    return space.interface("ex.task")["digest"]


def test_a_digest_follows_the_resolved_schema_and_nothing_else(space):
    usual = digest_of(space, interface(record({"owner": PERSON})))
    space.write(
        "schemas/task.json", json.dumps(record({"owner": {"$ref": "parts/all%20of.yaml#/$defs/p"}}), indent="\t")
    )
    space.write(
        "schemas/parts/all of.yaml",
        {"$defs": {"p": record({"name": {"$ref": "#t"}, "age": {"type": "integer"}}), "t": TEXT | {"$anchor": "t"}}},
    )
    referring = interface(by_reference("../schemas/task.json"), name="Other", **{"x-note": 1})
    assert digest_of(space, "\ufeff" + referring.replace("\n", "\r\n")) == usual
    space.edit("schemas/parts/all of.yaml", "integer", "number")
    assert digest_of(space, referring) != usual


def test_a_schema_in_another_file_may_contain_itself(space):
    space.write("schemas/tree.json", json.dumps(record({"n": {"maximum": 5}, "kids": {"items": {"$ref": "#"}}})))
    space.write("_contracts/a.md", interface(record({"tree": {"$ref": "../schemas/tree.json"}})))
    space.dataset("t", {"id": "string", "j": "json"}, implements=[claim({"tree": "j"})])
    trial = space.try_interface("ex.task", "t", {"j": {"kids": [{"kids": [{"n": 6}]}]}})
    assert [(each["code"], each["pointer"]) for each in trial["errors"]] == [
        ("data_contract_record_invalid", "/tree/kids/*/kids/*/n")
    ]


def doubling(levels):
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": steps | {f"d{levels}": TEXT}}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("No front matter.\n", "front matter"),
        (interface(TASK, id="Task"), "lower-case name"),
        (interface(TASK, version="1.0"), "exact version"),
        (interface(TASK, data_schema=inline({})), "goes with `contract_type: event`"),
        (interface(TASK, nmae="x"), "Did you mean `name`?"),
        (interface({"type": "text"}), "not JSON Schema"),
        (interface({"pattern": "("}), "not JSON Schema"),
        (interface({"$schema": "http://json-schema.org/draft-07/schema#"}), "`$schema` must be"),
        (interface({"$ref": "https://example.invalid/a.json"}), "nothing is fetched"),
        (interface(by_reference("../../outside.json")), "out of the workspace"),
        (interface(by_reference("link.json")), "out of the workspace"),
        (interface(by_reference("absent.json")), "no such file"),
        (interface(by_reference("deep.json")), "nested more than"),
        (interface({"$ref": "#/$defs/absent"}), "leads to no schema"),
        (interface({"$ref": "#/properties", "properties": {"type": {}}}), "not in a schema's place"),
        (interface({"anyOf": [{"$ref": "#"}]}), "circle"),
        (interface(doubling(20)), "Simplify"),
        (interface({"maximum": 0}).replace("maximum: 0", "maximum: 1e999"), "no digest"),
    ],
    ids=lambda each: each[:30] if len(each) < 40 else "",
)
def test_a_bad_interface(space, tmp_path, content, said):
    (tmp_path / "outside.json").write_text("{}")
    space.write("_contracts/deep.json", "[" * 5000 + "]" * 5000)
    (space.path / "_contracts/link.json").symlink_to(tmp_path / "outside.json")
    space.write("_contracts/a.md", content)
    (problem,) = problems(space.catalog)
    assert (problem.code, problem.file, said in problem.message) == (
        "invalid_data_contract",
        "_contracts/a.md",
        True,
    ), problem


def test_a_link_out_of_the_workspace_is_not_read(space, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/a.md").write_text(interface(TASK))
    space.write("_contracts/README.md", "Not an interface.")
    (space.path / "_contracts/b.md").symlink_to(tmp_path / "far/a.md")
    (space.path / "_contracts/more").symlink_to(tmp_path / "far")
    assert [each.file for each in problems(space.catalog)] == ["_contracts/b.md", "_contracts/more"]


def test_versions_stand_side_by_side_and_copies_must_agree(space):
    for name, version in (("a", "1.2.0"), ("b", "1.10.0"), ("c", "2.0.0-rc.1"), ("old/copy", "1.2.0")):
        space.write(f"_contracts/{name}.md", interface(TASK, version=version))
    event = {
        "kind": "mdbase.contract",
        "contract_type": "event",
        "id": "ex.done",
        "version": "1.0.0",
        "data_schema": inline({}),
    }
    space.write("_contracts/done.md", markdown(event))
    assert [(each["version"], len(each["files"])) for each in space.interfaces()] == [
        ("1.0.0", 1),
        ("1.2.0", 2),
        ("1.10.0", 1),
        ("2.0.0-rc.1", 1),
    ]
    assert space.interface("ex.task@^1.2.0")["version"] == "1.10.0"
    assert (
        codes(space.interface, "ex.task@^2.0.0")
        == codes(space.approve_interface, "ex.task")
        == ["data_contract_version_mismatch"]
    )
    assert codes(space.interface, "ex.tusk") == ["data_contract_not_found"]
    space.write("_contracts/old/copy.md", interface(PERSON, version="1.2.0"))
    space.dataset("t", FIELDS, implements=[claim({}, "ex.done")])
    assert codes(space.catalog) == ["data_contract_conflict", "data_contract_field_invalid"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"titel": "id"}, "Did you mean `title`?"),
        ({"due": "idd"}, "Did you mean `id`?"),
        ({"owner.name": "ssn"}, "restricted"),
        ({"due": "n"}, "it is integer, and the interface wants string"),
        ({"due": "at"}, "its format is date-time"),
        ({"state": "colour"}, "none of its values"),
        ({"tags": "people[].age"}, "for each element"),
        ({"owner.name": "blob.name"}, "record field is not declared"),
        ({"crew[].name": "id"}, "needs one in"),
        ({"/title": "id"}, "fill the same place"),
        ({"crew[].name": "people[].name", "crew[].age": "others[].age"}, "follow the same one"),
        ({"Title": "id"}, "letter case"),
        ({"_dataset": "id"}, "cannot be the name"),
    ],
)
def test_a_bad_field_mapping(space, fields, said):
    space.write("_contracts/a.md", interface(TASK))
    space.dataset("t", FIELDS, implements=[claim({"title": "id"} | fields)])
    (problem,) = problems(space.catalog)
    assert (problem.code, said in problem.message) == ("data_contract_field_invalid", True), problem
    assert problem.details.items() >= {"contract": "ex.task", "version": "1.0.0", "type": "t"}.items()


def test_claims_and_bindings(space):
    space.write("_contracts/a.md", interface(TASK))
    space.write(
        "_contracts/b.md", interface(TASK, version="2.0.0", binding_schema=inline(record({"done": TEXT}, "done")))
    )
    title = {"title": "id"}
    claims = [
        claim(title, binding={"a": 1}),
        claim(title),
        claim(title, version="2.0.0"),
        claim(title, version="3.0.0"),
    ]
    space.dataset("t", FIELDS, implements=claims)
    code, printed = space.json("check")
    assert (code, [(each["code"].removeprefix("data_contract_"), each["pointer"]) for each in printed["errors"]]) == (
        2,
        [
            ("binding_invalid", "/implements/0/binding"),
            ("field_invalid", "/implements/1"),
            ("binding_invalid", "/implements/2/binding"),
            ("not_found", "/implements/3/version"),
        ],
    )


def test_paths_and_pointers_copy_values_to_their_places(space):
    space.write("_contracts/a.md", interface(TASK))
    fields = {
        "title": "id",
        "owner.name": "/people/0/name",
        "/owner/age": "n",
        "tags[]": "people[].name",
        "crew[].age": "people[].age",
    }
    space.dataset("t", FIELDS, implements=[claim(fields)])

    def view(**row):
        return space.try_interface("ex.task", "t", {"id": "a", "ssn": "secret", **row})["view"]

    assert view() == {"title": "a"}
    assert view(n=3, people=[]) == {"title": "a", "owner": {"age": 3}, "tags": [], "crew": []}
    assert view(people=[{"name": "Ann", "pet": "x"}, {"age": 9}]) == {
        "title": "a",
        "owner": {"name": "Ann"},
        "tags": ["Ann"],
        "crew": [{}, {"age": 9}],
    }
    assert "### ex.task@1.0.0" in space.catalog()


@pytest.mark.parametrize(
    ("more", "code", "pointer"),
    [
        ({"x-rowcall": {"natural_key": {"fields": ["nmae"]}}}, "unknown_field", "/x-rowcall/natural_key/fields/0"),
        ({"x-rowcall": {"storge": "records"}}, "unknown_key", "/x-rowcall/storge"),
        (
            {"x-rowcall": {"fields": {"age": {"sensitivity": "secret"}}}},
            "invalid_value",
            "/x-rowcall/fields/age/sensitivity",
        ),
        ({"x-rowcall": {"fields": {"aeg": {"sensitivity": "restricted"}}}}, "unknown_field", "/x-rowcall/fields/aeg"),
        ({"collection": {"read_defaults": {"age": "old"}}}, "invalid_default", "/collection/read_defaults/age"),
        ({"schema": inline({"type": "object"})}, "invalid_schema", "/schema"),
        ({"name": "records"}, "reserved_id", "/name"),
        ({"name": "t"}, "duplicate_id", "/name"),
    ],
)
def test_a_bad_type(space, more, code, pointer):
    space.dataset("t", {"id": "string"})
    space.write("_types/a.md", markdown({"kind": "mdbase.type", "name": "a", "schema": inline(PERSON)} | more))
    assert [(each.code, each.file, each.pointer) for each in problems(space.catalog)] == [
        (code, "_types/a.md", pointer)
    ]


def test_check_says_what_of_a_type_is_not_acted_on(space):
    space.write("_types/a.md", type_file("a", PERSON, lifecycle={"on_create": {"set": {"name": {"uuid": True}}}}))
    assert [(each["code"], each["pointer"]) for each in space.check()["warnings"]] == [("not_acted_on", "/lifecycle")]


def test_a_workspace_without_interfaces_does_not_import_their_libraries(space):
    space.table({"id": "string"})
    space.write("inbox/a.csv", "id\n1\n")
    script = "import sys, rowcall.cli; rowcall.cli.run(['ingest']); print({'jsonschema', 'rfc8785'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], cwd=space.path, capture_output=True, text=True)
    assert ("Completed." in done.stdout, done.stdout.splitlines()[-1]) == (True, "set()")
