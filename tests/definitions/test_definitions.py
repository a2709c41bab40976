"""`check`, `try` and `catalog`."""

from decimal import Decimal

import pytest

from rowcall import DefinitionError
from tests.support.space import custom, subject

FIELDS = {
    "id": "string",
    "status": {"type": "enum", "values": ["open", "shut"]},
    "fee": {"type": "decimal", "scale": 2},
}
RECORD = '{"id": "{{ msg.id }}", "status": "{{ msg.status }}", "fee": {{ msg.fee }}}'


def problems(space):
    with pytest.raises(DefinitionError) as raised:
        space.check()
    return raised.value.problems


def test_every_problem_is_reported_at_once_with_its_place(space):
    space.write("rowcall.yaml", "timezone: America/NewYork\nx-team: data\n")
    space.write(
        "datasets/a.yaml",
        "naturalKey: {fields: [idd]}\nfields:\n  - name: id\n    type: string\n    requird: true\n  -"
        " {name: n, type: integer}\n",
    )
    space.write("datasets/b.yaml", "fields: [\n")
    space.dataset("t", FIELDS)
    space.write(
        "mappings/m.yaml",
        'generic_table_id: t\ntemplate_config:\n  type: custom\n  body: |\n    {\n    "id":'
        ' "{{ msg.id | upcse | slice }}"}\n',
    )
    space.write("mappings/n.yaml", "generic_table_id: t\ntemplate_config: {type: custom, file: n.liquid}\n")
    space.write("mappings/n.liquid", "\n\n{% if msg.a === 1 %}")
    space.write("sources/s.yaml", "path: a.csv\nmappings: [m, mm]\n")
    found = problems(space)
    assert [(each.file, each.line, each.pointer, each.code) for each in found] == [
        ("datasets/a.yaml", 1, "/natural_key/fields/0", "unknown_field"),
        ("datasets/a.yaml", 5, "/fields/0/requird", "unknown_key"),
        ("datasets/a.yaml", 6, "/fields/1/type", "unknown_type"),
        ("datasets/b.yaml", 2, None, "invalid_yaml"),
        *[("mappings/m.yaml", 6, "/template_config/body", "invalid_template")] * 2,
        ("mappings/n.liquid", 3, "/template_config/file", "invalid_template"),
        ("rowcall.yaml", 1, "/timezone", "invalid_value"),
        ("sources/s.yaml", 2, "/mappings/1", "unknown_mapping"),
    ]
    assert "`required`" in found[1].message
    _, source, caret = found[4].message.splitlines()
    assert source[caret.index("^") :].startswith("upcse")
    code, printed = space.json("ingest")
    assert (code, len(printed["errors"]), (space.path / ".rowcall").exists()) == (2, len(found), False)


@pytest.mark.parametrize(
    ("field", "pointer"),
    [
        ({"name": "legalEntityId", "type": "string"}, "name"),
        ({"name": "v", "type": "string", "column": "_v"}, "column"),
        ({"name": "ID", "type": "string"}, "name"),
        ({"name": "v", "type": "enum"}, "values"),
        ({"name": "v", "type": "enum", "values": ["a"], "default": "b"}, "default"),
        ({"name": "v", "type": "int", "default": 0, "minimum": 1}, "default"),
        ({"name": "v", "type": "int", "scale": 2}, "scale"),
        ({"name": "v", "type": "date", "minimum": "soon"}, "minimum"),
        ({"name": "v", "type": "date", "format": "{D}.{Q}"}, "format"),
        ({"name": "v", "type": "string", "pattern": "("}, "pattern"),
        ({"name": "v", "type": "json", "schema": {"type": "thing"}}, "schema"),
    ],
)
def test_a_wrong_field(space, field, pointer):
    space.write(
        "datasets/t.yaml", {"natural_key": {"fields": ["id"]}, "fields": [{"name": "id", "type": "string"}, field]}
    )
    assert [each.pointer for each in problems(space)] == [f"/fields/1/{pointer}"]


@pytest.mark.parametrize("name", ["records", "legal_entities", "T_History", "message", "a.b"])
def test_a_dataset_id_that_cannot_be_a_table(space, name):
    for each in ("t", name):
        space.dataset(each, FIELDS)
    assert {each.file for each in problems(space)} == {f"datasets/{name}.yaml"}


def test_yaml_keeps_what_was_written(space):
    space.write(
        "datasets/t.yaml",
        "natural_key: {fields: id}\nfields:\n- {name: id, type: enum, values: [NO, 0042, 1.10, on]}\n-"
        " {name: v, type: string, default: 0.10}\n",
    )
    space.source("t")
    space.load("id\nNO\n0042\n1.10\non\n")
    assert space.rows("select id, v from t order by 1") == [(each, "0.10") for each in ("0042", "1.10", "NO", "on")]


def test_a_file_of_endless_aliases_is_refused(space):
    space.write(
        "rowcall.yaml", "x-0: &a0 [1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
    )
    assert [each.code for each in problems(space)] == ["too_large"]


def identifiers(text, key="identifiers"):
    return {"mdm_input_config": custom(f'{{"{key}": [{{{text}}}]}}')}


@pytest.mark.parametrize(
    ("changes", "code", "pointer"),
    [
        ({"template_config": {"type": "custom"}}, "missing_key", "/template_config/body"),
        ({"template_config": custom("{}", path="a")}, "invalid_value", "/template_config/path"),
        (
            {"template_config": {"type": "system", "path": "contact/legal_entity", "body": "{}"}},
            "invalid_value",
            "/template_config/body",
        ),
        ({"template_config": {"type": "system", "path": "../../errors"}}, "unknown_template", "/template_config/path"),
        ({"template_config": {"type": "liquid"}}, "invalid_value", "/template_config/type"),
        ({"template_config": {"type": "custom", "file": "../../outside"}}, "invalid_path", "/template_config/file"),
        ({"generic_table_id": None}, "missing_key", "/generic_table_id"),
        ({"resource_type": "message", "template_config": custom("{}")}, "invalid_value", "/generic_table_id"),
        ({"resource_type": "thing"}, "invalid_resource_type", "/resource_type"),
        ({"template_config": custom('{"id": {{ msg.id | json }}}')}, "invalid_template", "/template_config/body"),
        (
            {"template_config": custom('{"id": "{% include "rowcall.yaml" %}"}')},
            "invalid_template",
            "/template_config/body",
        ),
        (
            {"template_config": custom('{"id": "{{ msg.d | parse_date: "{M}/{D}" }}"}')},
            "invalid_template",
            "/template_config/body",
        ),
        (
            {"template_config": custom("{% if a %}" * 40 + "{% endif %}" * 40)},
            "invalid_template",
            "/template_config/body",
        ),
        (
            {"template_config": custom('{% assign u = 1 | uuid %}{"id": "x{{ u }}"}')},
            "unstable_key",
            "/template_config",
        ),
        ({"template_config": custom('{"id": "{{ id }}"}')}, "unknown_variable", "/template_config"),
        ({"template_config": custom('{"id": "1", "fees": 1}')}, "undeclared_key", "/template_config"),
        ({"template_config": custom('{"id": "1", "legal_entity_id": 1}')}, "reserved_column", "/template_config"),
        (
            {"template_config": custom('{"id": "1" {% if msg.a %}, "status": "ajar"{% endif %}}')},
            "not_in_enum",
            "/template_config",
        ),
        (
            {"template_config": {"type": "fields", "fields": {"id": "1", "status": "ajar"}}},
            "not_in_enum",
            "/template_config",
        ),
        (
            {"filter_template": "{% if msg.a %}true{% else %}false{% endif %}"},
            "filter_skips_everything",
            "/filter_template",
        ),
        (
            {"filter_template": "{% assign ok = true %}{% if msg.a %}{% assign ok = false %}{% endif %}{{ ok }}"},
            "filter_skips_everything",
            "/filter_template",
        ),
        (identifiers('"uri": "u", "value": "{{ msg.id }}"'), "mdm_input_invalid", "/mdm_input_config"),
        (identifiers('"uri": "u", "type": "t", "value": "1", "kind": "k"'), "unknown_mdm_key", "/mdm_input_config"),
        (identifiers('"uri": "u"', "identifications"), "identifiers_confused", "/mdm_input_config"),
    ],
)
def test_a_wrong_mapping(space, changes, code, pointer):
    space.dataset("t", FIELDS)
    space.write("mappings/m.yaml", {"generic_table_id": "t", "template_config": custom(RECORD)} | changes)
    assert [(each.code, each.pointer) for each in problems(space)] == [(code, pointer)]


@pytest.mark.parametrize("name", ["item", "item_number"])
def test_a_variable_that_needs_for_each_is_named(space, name):
    space.dataset("t", FIELDS)
    body = '{"id": "{% for item in msg.a %}{{ item }}{% endfor %}{{ NAME }}"}'.replace("NAME", name)
    space.write("mappings/m.yaml", {"generic_table_id": "t", "template_config": custom(body)})
    assert [each.message.split(",")[0] for each in problems(space)] == [f"`{name}` is set only with `for_each`"]


def test_a_pair_whose_identifiers_can_never_meet(space):
    space.dataset("t", FIELDS)
    space.mapping(
        "who",
        "legal_entity",
        '{"identifications": [{"uri": "{{ msg.source_uri }}", "id_type": "p", "id_number": "{{ msg.p }}"}]}',
    )
    space.mapping("m", "t", RECORD, mdm_input_config=subject("p"))
    space.source("who", "m")
    assert [each.code for each in problems(space)] == ["identifiers_never_meet"]
    space.source("who", "m", uri="u")
    assert space.check()["warnings"] == []


def test_check_names_what_keeps_a_template_row_by_row_and_gives_checksums(space):
    space.dataset("t", FIELDS)
    space.mapping("m", "t", RECORD)
    before = space.check()["mappings"]["m"]
    space.mapping("m", "t", RECORD, description="No change in behaviour")
    assert space.check()["mappings"]["m"] == before
    space.mapping("m", "t", '{\n"id": "{% cycle 1, 2 %}"}')
    after = space.check()
    assert (before["compiled"], after["mappings"]["m"]["compiled"]) == (True, False)
    assert before["checksum"] != after["mappings"]["m"]["checksum"]
    assert "the `cycle` tag (line 2)" in after["warnings"][0]["message"]


def test_mapping_tests_show_a_diff(space):
    space.dataset("t", FIELDS)
    passing = {
        "row": {"id": "1", "fee": "2.50", "status": "x"},
        "expect": {"transformed": {"id": 1, "fee": 2.5}, "errors": "not_in_enum"},
    }
    failing = {"name": "fees", "row": {"id": "1", "fee": "x"}, "expect": {"transformed": {"id": "2"}}}
    space.mapping("m", "t", RECORD, tests=[passing, failing])
    (problem,) = problems(space)
    assert problem.pointer == "/tests/1"
    assert [line.strip()[:26] for line in problem.message.splitlines()[1:]] == [
        '- transformed.id: "2"',
        '+ transformed.id: "1"',
        "+ error: invalid_decimal: ",
    ]


def test_try_shows_what_a_load_would_make_of_a_row(space):
    space.dataset("t", FIELDS)
    mdm_input = custom(
        '{"identifiers": [{"uri": "{{ msg.source_uri }}", "type": "{{ msg.kind }}", "value": "{{ msg.n | plus: 0 }}"}]}'
    )
    space.mapping(
        "m",
        "t",
        RECORD.replace("msg.fee", "msg.fee | abs"),
        mdm_input_config=mdm_input,
        filter_template="{{ msg.skip }}",
    )
    space.source("m", uri="src")

    def tried(row):
        code, result = space.json("try", "m", "--row", row)
        return (
            code,
            result["stage"],
            result["filter_result"],
            [(error["stage"], error["code"]) for error in result["errors"]],
        )

    assert space.json("try", "m", "--row", '{"id": "1", "fee": 0.25, "kind": "k", "n": 7}') == (
        0,
        {
            "stage": "completed",
            "filter_result": "pass",
            "transformed": {"id": "1", "status": "", "fee": Decimal("0.25")},
            "mdm_input": {"identifiers": [{"uri": "src", "type": "k", "value": "7"}]},
            "errors": [],
        },
    )
    assert space.try_mapping("m", {"source_uri": "mine"})["mdm_input"]["identifiers"][0]["uri"] == "mine"
    assert tried('{"skip": "y"}') == (0, "filtered", "skip", [])
    assert tried('{"id": "1", "status": "ajar"}') == (3, "completed", "pass", [("validate", "not_in_enum")])
    assert tried('{"id": "1", "n": 7}') == (3, "completed", "pass", [("mdm", "mdm_input_invalid")])
    assert tried('{"id": "1", "fee": "x"}') == (1, None, "pass", [("transform", "transform_failed")])
    assert tried('{"id": "1", "n": "x"}') == (1, None, "pass", [("mdm", "mdm_input_render_failed")])
    assert space.json("try", "m", "--row", "{")[0] == 2
    assert sorted(path.name for path in space.path.iterdir()) == ["datasets", "mappings", "rowcall.yaml", "sources"]


def test_system_templates_and_the_null_type(space):
    space.dataset("t", {"id": "string"})
    space.write(
        "mappings/who.yaml",
        {"resource_type": "legal_entity", "template_config": {"type": "system", "path": "contact/legal_entity"}},
    )
    space.write(
        "mappings/firm.yaml",
        {"resource_type": "legal_entity", "template_config": {"type": "system", "path": "company/legal_entity"}},
    )
    space.write("mappings/off.yaml", {"generic_table_id": "t", "template_config": {"type": None}})
    space.mapping("m", "t", None, mdm_input_config={"type": "system", "path": "contact/mdm_input"})
    space.source("who", "firm", "m", "off")
    assert space.counts("id,contact_id,Last_Name,name\n7,7,Lee,Acme\n") == {"read": 1, "filtered": 1}
    assert space.rows("select last_name from t join legal_entities using (legal_entity_id)") == [("Lee",)]
    assert space.entity("company_id:7")["business_name"] == "Acme"


def test_the_catalog_says_which_columns_feed_which_fields(space):
    space.dataset("t", FIELDS, title="a | <b>\n# c")
    space.mapping(
        "m",
        "t",
        '{% assign s = msg.State | downcase %}{"id": "{{ msg.a }}-{{ msg.b }}" {% if msg.c %}, "status":'
        ' "{{ s }}"{% endif %}}',
    )
    space.source("m", checks=[{"measure": "blanks", "of": "t.status", "max": "5%", "else": "warn"}])
    lines = space.catalog().splitlines()
    assert "| blanks | t.status | max 5% | warn |" in lines
    assert {"| id | a, b |", "| status | State, c |", "- Title: a \\| \\<b\\> \\# c"} <= set(lines)
