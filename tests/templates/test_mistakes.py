"""What `check` finds in a template without a row, and what it rightly leaves alone."""

import pytest

from rowcall import DefinitionError
from tests.support.space import custom

ID = '"id": "{{ msg.id }}"'
IF_A, IF_B, END = '{% if msg.a != "" %}', '{% if msg.b != "" %}', "{% endif %}"
EACH, COMMA = "{% for t in msg.x %}", "{% unless forloop.last %},{% endunless %}"
TIMED = 'msg.t | parse_date: "{M}/{D}/{YYYY} {h24}:{m}"'


@pytest.fixture
def check(space):
    """The codes of the errors, or else of the warnings, each with a `?`."""
    status = {"type": "enum", "values": ["open", "shut"]}
    space.dataset("t", {"id": "string", "status": status, "j": "json", "at": "timestamp", "day": "date"})

    def run(template=f"{{{ID}}}", **options):
        space.mapping("m", "t", template, **options)
        try:
            return [each["code"] + "?" for each in space.check()["warnings"] if each["code"] != "row_by_row"]
        except DefinitionError as error:
            run.message = str(error)
            return [problem.code for problem in error.problems]

    return run


def record(members, prelude=""):
    return f"{prelude}{{{ID}, {members}}}"


def listing(items, prelude=""):
    return record(f'"j": [{items}]', prelude)


TEMPLATES = [
    (record(""), ["invalid_json"]),
    (f'{{{ID} "j": 1}}', ["invalid_json"]),
    (record(', "j": 1'), ["invalid_json"]),
    (record('"j" 1'), ["invalid_json"]),
    (f"{{{ID}", ["invalid_json"]),
    (record(f'{IF_A}"j": 1{END}'), ["invalid_json"]),
    (record(f'{IF_A}"j": 1{END} "day": null'), ["invalid_json"]),
    (listing(f"{EACH}1,{{% endfor %}}"), ["invalid_json"]),
    (listing(f"{EACH}1{{% endfor %}}"), ["invalid_json"]),
    (listing(f"0, {EACH}1{COMMA}{{% endfor %}}"), ["invalid_json?"]),
    (listing(f"{EACH}{{% if t %}}1{COMMA}{END}{{% endfor %}}"), ["invalid_json?"]),
    (listing(f"{EACH}1{COMMA}{{% endfor %}}"), []),
    (listing(f"{EACH}{{% if forloop.index > 1 %}},{END}1{{% endfor %}}"), []),
    (listing(f"0{{% if msg.x.size > 0 %}},{END}{EACH}1{COMMA}{{% endfor %}}"), []),
    (listing(f"{EACH}1{COMMA}{{% endfor %}}{{% if msg.x.size > 0 %}},{END}0"), []),
    (listing(f'{IF_A}1{END}{{% if msg.a != "" and msg.b != "" %}},{END}{IF_B}2{END}'), []),
    (listing(f'{IF_A}1{{% assign s = "," %}}{END}{IF_B}{{{{ s }}}}2{END}'), []),
    (listing(f"{IF_A}1{{% assign n = 1 %}}{END}{IF_B}{{% if n %}},{END}2{END}"), []),
    (f"[{{{ID}}}]", ["not_an_object"]),
    ('{"j": 1}', ["required"]),
    ({"j": "1"}, ["required"]),
    ("{{ msg.record | to_json }}", []),
    (record('"status": "{{ s }}"', f'{{% assign s = "open" %}}{IF_A}{{% assign s = "ajar" %}}{END}'), ["not_in_enum"]),
    (record('"status": "{{ s | strip }}"', "{% capture s %} ajar {% endcapture %}"), ["not_in_enum"]),
    ({"id": "1", "status": '{{ msg.s | default: "ajar" }}'}, ["not_in_enum"]),
    (record('"status": "{{ s }}"', '{% assign s = "ajar" %}{% assign s = "open" %}'), []),
    (record('"j": 1{% if s != "no" %}, "status": "{{ s }}"' + END, '{% assign s = msg.s | default: "no" %}'), []),
    (record(f'"at": "{{{{ {TIMED} }}}}"'), ["time_dropped"]),
    (record('"at": "{{ t }}", "j": {% cycle 1, 2 %}', f"{{% assign t = {TIMED} %}}"), ["time_dropped"]),
    (record(f'"at": "{{{{ {TIMED} }}}}", "{{{{ msg.k }}}}": 1'), ["time_dropped"]),
    ({"id": "1", "at": f"{{{{ {TIMED} }}}}"}, ["time_dropped"]),
    (record(f'"j": "{{{{ {TIMED} | date: "%H" }}}}"'), ["time_dropped"]),
    (record(f'"day": "{{{{ {TIMED} }}}}"'), []),
]  # fmt: skip


@pytest.mark.slow
def test_mistakes_in_a_record(check):
    for template, codes in TEMPLATES:
        assert check(template) == codes, template


def test_the_advised_way_keeps_the_time(check, space):
    assert check(record(f'"at": "{{{{ {TIMED} }}}}T{{{{ {TIMED.replace("parse_date", "convert_time")} }}}}"')) == []
    assert space.try_mapping("m", {"id": "1", "t": "3/2/2026 14:30"})["transformed"]["at"] == "2026-03-02T14:30:00"


def test_an_unknown_region(check):
    assert check(record('"j": "{{ msg.p | e164: "UK" }}"')) == ["invalid_template"]
    assert "did you mean `GB`?" in check.message


def test_an_identifier_with_no_type_inside_a_capture(check):
    capture = '{% capture i %}{"uri": "crm", "value": "{{ msg.id }}"}{% endcapture %}'
    for prelude, output in [
        (capture, "i"),
        (IF_A + capture + END, "i | strip"),
        (
            EACH + capture.replace("%}{", "%}{{ i }}{", 1).replace("}{% end", "},{% end") + "{% endfor %}",
            'i | remove_last: ","',
        ),
    ]:
        assert check(mdm_input_config=custom(f'{prelude}{{"identifiers": [{{{{ {output} }}}}]}}')) == [
            "mdm_input_invalid"
        ]


@pytest.mark.parametrize(
    ("uri", "codes"),
    [
        ("{{ msg.source_uri }}", ["identifiers_never_meet"]),
        ("{{ p.source_uri | append: '/person' }}", ["identifiers_never_meet"]),
        ("{{ p.source_uri | append: '/people' }}", []),
        ("crm/people", []),
        ("{{ msg.system }}", []),
    ],
)
def test_uris_that_differ_by_a_suffix(check, space, uri, codes):
    identifier = {"uri": "{{ msg.source_uri }}/people", "id_type": "p", "id_number": "{{ msg.p }}"}
    space.mapping("who", "legal_entity", {"identifications": [identifier]})
    space.source("who", "m", uri="crm")
    subject = f'{{% assign p = msg %}}{{"identifiers": [{{"uri": "{uri}", "type": "p", "value": "{{{{ p.p }}}}"}}]}}'
    assert check(mdm_input_config=custom(subject)) == codes


FUTILE = [
    "{% if msg.q == 0 %}", "{% if msg.row.q != true %}", "{% if msg.q > 5 %}", "{% if msg.q %}", "{% if msg.q == nil %}",
    "{% assign p = msg %}{% assign q = p.q | strip %}{% if msg.a == 'x' or 0 == q %}",
]  # fmt: skip
SOUND = [
    "{% if msg.row.should_drop == 'Y' %}", "{% if msg.q and msg.q != '' %}", "{% if msg.q == true or msg.q == 'true' %}",
    "{% assign q = msg.q %}{% assign q = q | plus: 0 %}{% if q == 0 %}", "{% if msg.q.size > 5 %}", "{% if msg.q contains 5 %}",
    "{% if msg.extra %}", "{% if msg.q == blank %}",
]  # fmt: skip


def test_tests_that_text_cells_defeat(check, space):
    space.source("m", path="inbox/*.csv.gz", optional_columns="extra")
    found = {test: check(filter_template=f"{test}skip{END}") for test in SOUND + FUTILE}
    assert found == {key: [] for key in SOUND} | {key: ["cell_is_text"] for key in FUTILE}
    assert "`{% assign n = msg.q | plus: 0 %}`" in check.message
    assert check(record('"j": {% case msg.q %}{% when 1 %}1{% else %}2{% endcase %}')) == ["cell_is_text"]
    assert check(record('{% if msg.q %}"j": {{ msg.q }},{% endif %} "day": null')) == ["cell_is_text?"]


@pytest.mark.parametrize(
    ("source", "codes"),
    [({"path": "*.jsonl"}, []), ({"path": "*.csv", "format": "json"}, []), ({"format": "xlsx"}, ["cell_is_text"])],
)
def test_only_text_files_raise_the_alarm(check, space, source, codes):
    space.source("m", **source)
    assert check(filter_template=f"{FUTILE[0]}skip{END}") == codes


def test_a_path_with_no_suffix_is_judged_by_its_files(check, space):
    space.source("m", path="inbox/*")
    space.write("inbox/a.jsonl", "")
    assert check(filter_template=f"{FUTILE[0]}skip{END}") == []
    space.write("inbox/b.csv", "")
    assert check(filter_template=f"{FUTILE[0]}skip{END}") == ["cell_is_text"]


def test_a_comparison_with_its_number_first_is_quoted_that_way_round(check, space):
    space.source("m", path="inbox/*.csv")
    assert check(filter_template="{% if 5 < msg.q %}big{% endif %}") == ["cell_is_text"]
    assert "`5 < msg.q`" in check.message
