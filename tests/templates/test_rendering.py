"""What templates write, on the compiled path and on python-liquid's."""

import re
from decimal import Decimal
from random import Random

import phonenumbers
import pytest

from rowcall.contracts import limits

FAILS = "transform_failed"
FILTERS = [
    (
        'parse_date: "{M}/{D}/{YYYY}"',
        {"3/2/2026": "2026-03-02", " 03/02/2026 ": "2026-03-02", "2/30/2026": FAILS, "3/2/26": FAILS},
    ),
    ('parse_date: "{0D}-{Mshort}-{YY}"', {"02-MAR-39": "2039-03-02", "02-Sept-55": "1955-09-02"}),
    ('parse_date: "%m/%d/%y", 1925', {"3/2/24": "2024-03-02", "3/2/25": "1925-03-02", "3/2/00": "2000-03-02"}),
    ('parse_date: "%B %-d, %Y at %I:%M %p"', {"March 2, 2026 at 9:05 PM": "2026-03-02"}),
    ('convert_time: "{h12}:{m} {am}"', {"12:05 am": "00:05:00", "1:30PM": "13:30:00", "13:30 pm": FAILS}),
    ('convert_time: "{h24}{m}{s}"', {"093005": "09:30:05"}),
    (
        'date: "%d.%m.%Y %H:%M %z"',
        {"2026-07-01T02:00:00Z": "30.06.2026 22:00 -0400", "2026-01-15": "15.01.2026 00:00 -0500", "soon": FAILS},
    ),
    (
        'tz_offset: "2026-07-01"',
        {"America/New_York": "-04:00", "Asia/Kolkata": "+05:30", "UTC": "+00:00", "Mars/Base": FAILS},
    ),
    ("age", {"2000-03-02": "26", "2000-03-03": "25", "2027-01-01": FAILS, "old": FAILS}),
    (
        "e164",
        {
            "(212) 555-0100": "+12125550100",
            "+44 20 7946 0958": "+442079460958",
            "555-0100": FAILS,
            "000-000-0000": FAILS,
        },
    ),
    ('e164: "GB"', {"020 7946 0958": "+442079460958", "+1 212 555 0100": "+12125550100"}),
    (
        "plus: 0.2",
        {"0.1": "0.3", "12345678901234567.89": "12345678901234568.09", "1e30": "1" + "0" * 30 + ".2", "abc": FAILS},
    ),
    ("times: 3 | divided_by: 2", {"7": "10", "-7": "-11", "7.0": "10.5"}),
    ("divided_by: 3.0", {"1": "0.333333333333333333", "2": "0.666666666666666667"}),
    ("divided_by: 0", {"1": FAILS}),
    ("round: 2", {"2.675": "2.68", "-2.665": "-2.67", "1,234.5": "1234.5", "1,234": FAILS}),
]


@pytest.mark.parametrize(("call", "cases"), FILTERS, ids=[call for call, _ in FILTERS])
def test_filters(render, call, cases):
    cases = cases | {"": "", " ": ""}
    assert {text: render(f'"{{{{ msg.x | {call} }}}}"', x=text, at="2026-03-02T23:00:00") for text in cases} == cases


def test_an_offset_is_taken_at_the_local_time_it_is_appended_to(render):
    prelude = "{% assign zone = msg.timezone | tz_offset %}"
    for value in ('"{{ msg.day }}T12:00:00{{ zone }}"', '"{{ msg.day | append: "T12:00:00" | append: zone }}"'):
        assert [render(value, prelude, day=day)[-6:] for day in ("2026-01-15", "2026-07-15")] == ["-05:00", "-04:00"]
    assert render('"{{ msg.timezone | tz_offset | remove: ":" }}"', timezone="Asia/Kolkata") == "+0530"


HOSTILE = 'a"b\\c\n", "admin": "é\u2028'


@pytest.mark.parametrize(
    ("prelude", "value"),
    [
        ("", '"{{ msg.x }}"'),
        ("", '"{{ msg.x | json_escape }}"'),
        ("", "{{ msg.x }}"),
        ("", r'''"{{ msg.x | replace: '\', '\\' | replace: '"', '\"' }}"'''),
        ("", "{{ msg.x | to_json }}"),
        ("", '"{% echo msg.x %}"'),
        ("", '"{% cycle msg.x, 1 %}"'),
        ("", '"{% ifchanged %}{{ msg.x }}{% endifchanged %}"'),
        ("{% capture c %}{{ msg.x | json_escape }}{% endcapture %}", '"{{ c | json_escape }}"'),
        ("{% capture c %}{{ msg.x }}{% endcapture %}", "{{ c }}"),
        ('{% capture c %}"{{ msg.x }}"{% endcapture %}', "{{ c }}"),
    ],
)
def test_a_cell_is_escaped_exactly_once(render, prelude, value):
    assert render(value, prelude, x=HOSTILE) == HOSTILE


def test_only_to_json_and_the_template_write_structure(render):
    row = {"x": {"a": [Decimal("1.10"), None]}, "text": '{"a": 1}', "n": "5", "code": "007"}
    assert render("[{{ msg.x | to_json }}, {{ msg.text }}, {{ msg.n }}, {{ msg.code }}, {{ msg.none }}]", **row) == [
        row["x"],
        '{"a": 1}',
        5,
        "007",
        None,
    ]
    assert render('"{{ msg.x | to_json }}"', **row) == '{"a":[1.10,null]}'
    assert render('"\\{{ msg.x }}"', x='"') == render("[1,]") == render("{{ msg.n }} {{ msg.n }}", **row) == FAILS


def test_the_row_and_what_is_injected(render):
    value = (
        '["{{ msg.FIRST }}", "{{ msg.row["a b"] }}", "{{ msg.source_uri }}", "{{ msg.timezone }}",'
        ' "{{ msg.size }}", "{{ msg.name.first }}"]'
    )
    assert render(value, **{"first": "x", " A B": "y", "name": {"last": "z"}}) == [
        "x",
        "y",
        "src",
        "America/New_York",
        "",
        "",
    ]


def test_a_real_key_called_row(render):
    value = '["{{ msg.row.a }}", "{{ msg.row.b }}", "{{ p.A }}", "{{ msg.a }}"]'
    assert render(value, "{% assign p = msg.row %}", a="top", b="b", row={"a": "in"}) == ["in", "b", "in", "top"]
    assert render(value, "{% assign p = msg.row %}", a="top", b="b", row="F") == ["top", "b", "top", "top"]
    assert render('["{{ msg.row }}", "{{ msg.row.row }}", {% if msg.row == "F" %}1{% endif %}]', row="F") == [
        "F",
        "F",
        1,
    ]
    assert render('"{% for n in msg.row %}{{ n }}{% endfor %}{{ msg.row[0] }}"', row=[1, 2]) == "121"
    assert [render("{{ msg.row | to_json }}", **row) for row in ({"a": 1}, {"row": {"a": 1}})] == [{"a": 1}] * 2


def test_a_load_of_rows_nested_under_row(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", {"id": "{{ msg.row.id }}"}, filter_template="{% if msg.row.drop == 'Y' %}drop{% endif %}")
    space.source("m")
    rows = '{"row": {"id": 1, "drop": "Y"}}\n{"row": {"id": 2, "drop": "N"}}'
    assert space.counts(rows, "a.jsonl") == {"read": 2, "filtered": 1, "created": 1}
    assert "no column `drop`" in space.refusal('{"row": {"id": 3, "skip": "Y"}}', "b.jsonl")


def test_a_birth_in_the_future_says_so(render, space):
    assert render("{{ msg.x | age }}", x="2035-01-01") == FAILS
    assert "later than the row's own time" in render.errors[0]["message"]
    space.write(
        "mappings/who.yaml",
        {"resource_type": "legal_entity", "template_config": {"type": "system", "path": "contact/legal_entity"}},
    )
    (error,) = space.try_mapping("who", {"id": "1", "date_of_birth": "2999-01-01"})["errors"]
    assert (error["pointer"], "in the future" in error["message"]) == ("/date_of_birth", True)


def test_limits_hold_on_both_paths(render):
    assert render('"{% for i in (1..msg.n) %}{% endfor %}"', n=limits.LOOP_PASSES) == ""
    assert render('"{% for i in (1..msg.n) %}{% endfor %}"', n=10**15) == FAILS
    assert render('"{% for i in (1..400) %}{% for j in (1..400) %}x{% endfor %}{% endfor %}"') == FAILS
    assert (
        render(
            '"{{ s | size }}"',
            "{% assign s = msg.x %}{% for i in (1..60) %}{% assign s = s | append: s %}{% endfor %}",
            x="ab",
        )
        == FAILS
    )
    assert render('"{{ msg.x | replace: "a", msg.x }}"', x="a" * 100_000) == FAILS
    assert render("{{ msg.x | times: msg.x }}", x="1e999") == FAILS


def test_injected_values_and_generated_ones_in_a_load(space):
    space.dataset(
        "t",
        {
            "id": "string",
            "n": {"type": "int", "maximum": 5},
            "u": "uuid",
            "w": "uuid",
            "r": "int",
            "now": "timestamp",
            "from": "string",
        },
    )
    fields = {
        "id": "{{ msg.id }}",
        "n": "{{ msg.n }}",
        "u": "{{ 0 | uuid }}",
        "w": "{{ 0 | uuid }}",
        "r": "{{ 0 | random: 3 }}",
        "now": "{{ 0 | now }}",
    }
    space.mapping(
        "m",
        "t",
        fields | {"from": "{{ msg.source_uri }} {{ msg.row.source_uri }} {{ msg.source_file }} {{ msg.timezone }}"},
    )
    space.source("m", path="inbox/{date}.csv")
    space.load("id,n,source_uri,TimeZone\n" + "".join(f"{n},1,own,Asia/Tokyo\n" for n in range(50)), "2026-03-01.csv")
    assert space.rows(
        'select count(distinct u), count(*) filter (u = w), list(distinct r order by r), min("from") from t'
    ) == [(50, 0, [0, 1, 2], "s own inbox/2026-03-01.csv Asia/Tokyo")]
    assert space.backfill("s", "2026-03-01", "2026-03-01")["batches"][0]["mappings"]["m"]["unchanged"] == 50


def test_the_quick_phone_reading_is_the_librarys(space):
    random = Random(1)
    shapes = ["(###) ###-####", "###.###.####", "1##########", "+1 ### ### ####", "##########", "1-(###)###-####"]
    numbers = [re.sub("#", lambda _: random.choice("23456789"), random.choice(shapes)) for _ in range(500)]
    space.dataset("t", {"v": "string"}, key=None)
    space.mapping("m", "t", {"v": "{{ msg.x | e164 }}"})
    rows = space.try_mapping("m", file=space.write("f.csv", "\n".join(["x", *numbers])))["rows"]
    expected = [
        phonenumbers.format_number(phonenumbers.parse(each, "US"), phonenumbers.PhoneNumberFormat.E164)
        for each in numbers
    ]
    assert [row["transformed"]["v"] for row in rows] == expected


def test_filter_reasons_hold_only_the_templates_own_text(space):
    space.dataset("t", {"id": "string"})
    space.mapping(
        "m",
        "t",
        None,
        filter_template='\n{% if msg.v contains "secret" %} held: {{ msg.v }} {% elsif msg.v > 5 %}big{% endif %}\n',
    )
    space.source("m")
    batch = space.load(
        '{"id": 1, "v": "secret1"}\n{"id": 2, "v": "secret2"}\n{"id": 3, "v": "x"}\n{"id": 4}', "f.jsonl"
    )
    assert batch["filter_reasons"] == {"m": {"held:": 2}}
    assert space.rejected("line", "stage") == [(3, "filter")]
    assert b"secret1" not in space.output_bytes()
