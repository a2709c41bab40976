"""The template's own text stays structure wherever it is built, and cells stay data."""

import json

import pytest

FAILS = "transform_failed"
CELLS = ['a", "admin": "1', " b,]\n,}  ", "\U000f0000\\"]
EACH = "{% for t in msg.x %}"
LISTED = f'{{% capture o %}}\n{EACH}"{{{{ t }}}}"{{% unless forloop.last %}},{{% endunless %}}{{% endfor %}}\n{{% endcapture %}}'
TRAILING = f'{{% capture o %}}{EACH}"{{{{ t }}}}",{{% endfor %}}{{% endcapture %}}'
LISTS = {
    "capture": (LISTED, "[{{ o }}]"),
    "strip": (LISTED, "[{{ o | strip }}]"),
    "tidy": (LISTED, "[{{ o | strip_newlines | squish }}]"),
    "wrap": (LISTED, '{{ o | prepend: "[" | append: "]" }}'),
    "remove_last": (TRAILING, '[{{ o | remove_last: "," }}]'),
    "replace": (TRAILING + '{% assign o = o | append: "]" | replace: ",]", "]" %}', "[{{ o }}"),
    "slice": (TRAILING + "{% assign n = o.size | minus: 1 %}", "[{{ o | slice: 0, n }}]"),
    "assigned separator": ('{% assign s = "" %}', f'[{EACH}{{{{ s }}}}"{{{{ t }}}}"{{% assign s = "," %}}{{% endfor %}}]'),
    "captured separator": ("", f"[{EACH}{{{{ s }}}}{{{{ t | to_json }}}}{{% capture s %}}, {{% endcapture %}}{{% endfor %}}]"),
    "growing capture": (
        f'{EACH}{{% capture o %}}{{{{ o }}}}{{{{ s }}}}"{{{{ t }}}}"{{% endcapture %}}{{% assign s = "," %}}{{% endfor %}}',
        "[{{ o }}]",
    ),
    "growing assign": (
        f"""{EACH}{{% assign o = o | append: s | append: '"' | append: t | append: '"' %}}{{% assign s = "," %}}{{% endfor %}}""",
        "[{{ o }}]",
    ),
    "split and join": (TRAILING.replace('",', '"~'), '[{{ o | remove_last: "~" | split: "~" | join: "," }}]'),
    "join": ("", '[{{ msg.x | join: "," }}]'),
    "captured to_json": ("{% capture o %} {{ msg.x | to_json }} {% endcapture %}", "{{ o }}"),
    "filtered to_json": ("", "{{ msg.x | to_json | strip }}"),
}  # fmt: skip


@pytest.mark.parametrize(("prelude", "value"), LISTS.values(), ids=LISTS)
def test_ways_to_write_a_list(render, prelude, value):
    for cells in (CELLS, ["one"], []):
        assert render(f'{{"k": {value}}}', prelude, x=cells) == {"k": cells}


@pytest.mark.parametrize("name", ["capture", "strip", "assigned separator", "captured separator", "captured to_json"])
def test_the_usual_ways_are_compiled(space, name):
    space.dataset("t", {"v": "json"}, key=None)
    space.mapping("m", "t", '{}{{"v": {}}}'.format(*LISTS[name]))
    space.source("m")
    assert (space.check()["mappings"]["m"]["compiled"], space.check()["warnings"]) == (True, [])
    space.load('{"x": ["a", "b"]}\n{"x": []}', "f.jsonl")
    assert sorted(space.column("select v::text from t")) == ['["a","b"]', "[]"]


def test_a_join_that_closes_and_opens_quotes(render):
    assert render("""["{{ msg.x | join: '", "' }}"]""", x=CELLS) == CELLS


@pytest.mark.parametrize("filters", ['to_json | default: "[]"', 'default: "[]" | to_json'])
def test_json_as_the_default_of_to_json(render, filters):
    value = f"[{{{{ msg.x | {filters} }}}}]"
    assert [render(value, x=x) for x in (None, "", [1], "[2]")] == [[[]], [[]], [[1]], ["[2]"]]


def test_a_literal_is_structure_and_a_cell_like_it_is_not(render):
    value = '{"a": {{ a }}, "b": {{ msg.x | default: "[]" }}, "c": {{ msg.x | default: "Doe, Jo" }}, "d": "{{ a }}"}'
    prelude = """{% assign a = '{"k":1}' %}"""
    assert render(value, prelude) == {"a": {"k": 1}, "b": [], "c": "Doe, Jo", "d": '{"k":1}'}
    assert render(value, prelude, x="[]") == {"a": {"k": 1}, "b": "[]", "c": "[]", "d": '{"k":1}'}


def test_a_capture_of_one_value(render):
    prelude = (
        "{% capture n %}\n  {{ msg.n }}\n{% endcapture %}{% capture o %}{% if msg.o %}[1]{% endif %}{% endcapture %}"
    )
    assert render('{"n": {{ n }}, "o": {{ o }}}', prelude, n="5") == {"n": 5, "o": None}


def test_a_capture_keeps_the_values_of_its_own_time(render):
    prelude = '{% assign a = 1 %}{% capture o %}{"a": {{ a }}}{% endcapture %}{% assign a = 2 %}'
    assert render("[{{ o }}, {{ a }}]", prelude) == [{"a": 1}, 2]


@pytest.mark.parametrize(
    "value",
    [
        "[{{ o | upcase }}]",
        "[{{ o | slice: 0, 3 }}]",
        '[{{ msg.x[0] | replace: ";", "," }}]',
        """{{ msg.x | to_json | remove: "a" }}""",
    ],
)
def test_a_filter_that_mixes_data_and_structure_rejects_the_row(render, value):
    assert render(value, LISTED, x=["a;secret"]) == FAILS
    assert "cannot be told apart" in render.errors[0]["message"]
    assert "secret" not in render.errors[0]["message"]


@pytest.mark.parametrize(
    "value",
    [
        "{{ msg.x }}",
        '"{{ msg.x }}"',
        '"{{ msg.x | strip }}"',
        '"{{ "a" | append: msg.x }}"',
        '"{{ msg.x | json_escape }}"',
    ],
)
def test_an_array_or_object_is_never_run_together(render, value):
    assert [render(value, x=x) for x in ([1, 2], {"a": 1})] == [FAILS, FAILS]
    assert "`to_json`, or use `join`" in render.errors[0]["message"]


def test_nor_in_a_line_of_fields(space):
    space.dataset("t", {"n": "int"}, key=None)
    space.mapping("m", "t", {"n": "{{ msg.x }}"})
    space.source("m")
    space.load('{"x": [1, 2]}\n{"x": 3}', "f.jsonl")
    assert (space.rejected(), space.column("select n from t")) == ([(1, FAILS)], [3])


def test_nested_rows_that_only_look_like_the_first(space):
    odd = [
        {"a": [{"x": [1], "b": 2}], "b": {"c": 1}},
        {"a": [1], "z": [2], "b": {"c": 1}},
        {"a": ['], "b": {'], "b": {"c": "}"}},
        {"a": [1], "b": {"c": 1}, "z": {"c": 2}},
        {"a": None, "b": {"c": {"d": 1}}},
    ]
    rows = [{"a": [1], "b": {"c": 1}}] * 20 + odd
    space.dataset("t", {"a": "json", "b": "json"}, key=None)
    space.mapping("m", "t", '{"a": {{ msg.a | to_json }}, "b": {{ msg.b | to_json }}}')
    tried = space.try_mapping("m", file=space.write("f.jsonl", "\n".join(map(json.dumps, rows))))["rows"]
    assert [each["transformed"] for each in tried[20:]] == [{"a": row["a"], "b": row["b"]} for row in odd]
