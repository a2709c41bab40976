"""A comma as the decimal mark is declared or rejected, and never read as a thousands separator."""

import json
from decimal import Decimal

import pytest

from rowcall.connectors.readers.decimal_commas import has_decimal_comma_in_json_file

PRICE = {"id": "string", "p": {"type": "decimal", "scale": 3}}


@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_commas(space, separator):
    space.table({"id": "string", "v": {"type": "decimal", "precision": 9, "scale": 3}})
    space.load("id;v\n1;12,50\n2;1.234\n".replace(";", separator))
    assert space.rows("select id, v from t") == [("1", Decimal("12.5"))]
    assert "`decimal_mark`" in space.rejections()[0]["message"]
    assert space.replay()["batches"][0]["mappings"]["t"]["rejected"] == 1
    space.source("t", decimal_mark=",")
    space.replay()
    assert space.column("select v from t order by id") == [Decimal("12.5"), Decimal(1234)]


def test_a_decimal_comma_applies_only_to_the_files_own_text(space):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": '{{ msg.p | default: "2.205" | replace: "k", "." }}'})
    space.source("m", decimal_mark=",")
    space.load("id;p\n1;1.234\n2;\n3;2k125\n")
    space.load('{"id":"4","p":1.125}\n{"id":"5","p":"1.125"}\n', "g.jsonl")
    assert space.column("select p from t order by id") == [*map(Decimal, ["1234", "2.205", "2.125", "1.125", "1125"])]


def test_a_currency_sign_does_not_hide_a_decimal_comma(space):
    space.table({"id": "string", "p": {"type": "decimal", "currency": "€"}})
    space.load('id,p\n1,"12,50 €"\n2,1.234 €\n')
    assert space.rejected() == [(3, "ambiguous_number")]


def test_a_decimal_comma_is_found_wherever_a_line_of_json_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("rowcall.contracts.limits.ROW_BYTES", 3)
    (path := tmp_path / "f.json").write_text('[{"name": "Zoë", "fee": "1.234"}, {"name": "Zoë", "fee": "12,50"}]')
    (plain := tmp_path / "g.json").write_text(path.read_text().replace("12,50", "12.50"))
    for size in range(1, 40, 3):
        monkeypatch.setattr("rowcall.connectors.readers.decimal_commas.GLANCE_BYTES", size)
        assert (has_decimal_comma_in_json_file(path), has_decimal_comma_in_json_file(plain)) == (True, False)


@pytest.mark.parametrize("options", [{}, {"decimal_mark": ","}])
def test_a_json_number_has_a_decimal_dot_whatever_the_strings_hold(space, coded_columns, options):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": "{{ msg.p }}"})
    space.source("m", **options)
    space.write("inbox/f.jsonl", "".join(f'{{"id":"{n}","p":1.125,"tags":"3,7","v":"v1.1255"}}\n' for n in "abcd"))
    space.load('[["id","p","tags"],["e",1.125,"3,7"]]', "g.json")
    assert space.column("select p from t") == [Decimal("1.125")] * 5


def test_a_csv_row_that_opens_with_a_brace_is_no_json(space):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": "{{ msg.p }}"})
    space.source("m", decimal_mark=",")
    space.load("id;p\n{6F9619FF-8B86};1.125\n")
    assert space.column("select p from t") == [1125]


SUMS = {
    '{{ msg.price | replace: ",", "." | times: msg.qty }}': "18.59",
    '{{ msg.price | remove: "." | replace: ",", "." | times: msg.qty }}': "18.59",
    '{{ msg.qty | times: "1.075" }}': "10.75",
    '{{ msg.qty | times: "2.500" }}': "25",
    "{% capture rate %} 1.075 {% endcapture %}{{ msg.qty | times: rate }}": "10.75",
    '{{ msg.price | replace: ",", "." | split: "+" | sum }}': "1.859",
    '{% assign rate = "2.500" %}{{ msg.qty | times: rate }}': "25",
    '{{ msg.none | default: "1.075" | times: msg.qty }}': "10.75",
    '{{ msg.owed | replace: ",", "." | times: msg.qty }}': "-18.59",
    '{{ msg.owed | replace: ",", "." }}': "-1.859",
    '{{ msg.early | remove: "." | replace: ",", "." }}': "1.202",
    "{{ msg.spaced | remove: ' ' | times: 1 }}": "3500",
    "{{ msg.spaced | remove: ' ' }}": "3500",
    "{{ msg.x | slice: 1, 5 }}": "1075",
    "{% capture net %}{{ msg.qty | times: 0.1075 }}{% endcapture %}{{ net | times: 2 }}": "2.15",
    "{% capture rate %}{{ 1.075 }}{% endcapture %}{{ rate | times: 2 }}": "2.15",
    "2.500": "2.5",
    "{{ msg.stock }}": "2500",
    "{{ msg.stock | times: 2 }}": "5000",
    '{{ msg.stock | replace: ",", "." | times: 2 }}': "5000",
}


@pytest.mark.parametrize("opening", ["", "{% increment n %}"], ids=["by column", "by row"])
def test_arithmetic_tells_a_dot_that_the_template_wrote_from_a_thousands_mark(space, coded_columns, opening):
    fields = {f"f{number}": f"{{% capture _ %}}{opening}{{% endcapture %}}{line}" for number, line in enumerate(SUMS)}
    space.dataset("t", {"id": "string"} | dict.fromkeys(fields, PRICE["p"]))
    space.mapping("m", "t", {"id": "{{ msg.id }}"} | fields)
    space.source("m", decimal_mark=",")
    # The last cells have the digits of others within their own.
    row = "1,859;10;2.500;;(1,859);1,202;3. 500;15.01.2026;21.075,00;12,500"
    space.load("id;price;qty;stock;none;owed;early;spaced;day;x;y\n" + "".join(f"{key};{row}\n" for key in "abcd"))
    assert space.rows(f"select {', '.join(fields)} from t") == [tuple(map(Decimal, SUMS.values()))] * 4


@pytest.mark.parametrize("ending", ["", "| times: 1"])
def test_a_replaced_comma_is_not_guessed_at_where_the_row_has_those_digits_with_a_dot_too(space, ending):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": f'{{{{ msg.p | replace: ",", "." {ending} }}}}'})
    space.source("m", decimal_mark=",")
    space.load("id;p;total\na;1,859;1.859,00\nb;1,859;18,59\n")
    assert space.rows("select id, p from t") == [("b", Decimal("1.859"))]
    assert "with no `replace`" in space.rejections()[0]["message"]


@pytest.mark.parametrize("options", [{}, {"decimal_mark": ","}])
def test_digits_that_a_json_row_has_as_text_and_as_a_number_are_not_guessed_at(space, options):
    space.dataset("t", PRICE)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": "{{ msg.p }}"})
    space.source("m", **options)
    space.load('{"id":"a","p":"1.250","kg":1.250}\n{"id":"b","p":"12,50"}\n', "f.jsonl")
    assert space.rejected() == [(1, "ambiguous_number")]


@pytest.mark.parametrize("use", ["", " | times: 1", " | strip | plus: 0"])
@pytest.mark.parametrize(("kind", "loaded"), [("string", {"b": "2.5"}), (PRICE["p"], {"a": "1.075", "b": "2.5"})])
def test_a_looked_up_dot_is_decimal_in_a_number_and_unclear_in_text(space, use, kind, loaded):
    space.dataset("rates", {"id": "string", "rate": kind})
    space.dataset("t", PRICE | {"own": PRICE["p"]})
    fields = {"id": "{{ msg.id }}", "p": "{{ lookup.r.rate" + use + " }}", "own": "{{ msg.own | strip | times: 1 }}"}
    space.mapping("m", "t", fields, lookups={"r": {"dataset": "rates", "key": "{{ msg.id }}"}})
    space.source("m", decimal_mark=",")
    space.source("rates", name="x", path="rates.csv")
    space.write("rates.csv", "id,rate\na,1.075\nb,2.5\n" if kind != "string" else 'id,rate\na,1.075\nb,"2,5"\n')
    space.load("id;own\na;1.076\nb;1.076\n")
    assert space.rows("select id, p, own from t order by id") == [
        (key, Decimal(rate), Decimal(1076)) for key, rate in loaded.items()
    ]
    assert ["looked up as a number" in row["message"] for row in space.rejections()] == [True] * (2 - len(loaded))


@pytest.mark.parametrize(
    ("price", "options", "loaded"),
    [
        ("{{ lookup.r.p }}", {"decimal_mark": ","}, ["2.5"]),
        ("{{ lookup.r.p }}", {}, ["2.5"]),
        ("{{ lookup.r.p | times: 2 }}", {"decimal_mark": ","}, ["5"]),
        ("{{ msg.count | strip | times: lookup.r.p }}", {"decimal_mark": ","}, ["6250"]),
        ("{{ lookup.r.p | default: msg.count }}", {"decimal_mark": ","}, []),
    ],
)
def test_a_looked_up_number_is_not_taken_for_the_same_digits_in_the_row(space, price, options, loaded):
    space.dataset("rates", PRICE)
    space.dataset("t", PRICE)
    lookups = {"r": {"dataset": "rates", "key": "{{ msg.id }}"}}
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": price}, lookups=lookups)
    space.source("m", **options)
    space.source("rates", name="x", path="rates.csv")
    space.write("rates.csv", "id,p\na,2.5\n")
    space.load("id;count\na;2.500\n")
    assert space.column("select p from t") == [*map(Decimal, loaded)]
    assert space.rejected("code") == [("ambiguous_number",)] * (1 - len(loaded))


def test_what_a_template_wrote_needs_no_decimal_mark(space):
    written = ["1.075", "{{ msg.none | default: 1.075 }}", "{% assign rate = 1.075 %}{{ rate }}"]
    written += ['{{ msg.price | replace: ",", "." }}', "{{ msg.qty | times: 0.215 }}"]
    fields = {f"f{number}": line for number, line in enumerate(written)}
    space.dataset("t", {"id": "string"} | dict.fromkeys(fields, PRICE["p"]))
    space.mapping("m", "t", {"id": "{{ msg.id }}"} | fields)
    space.source("m")
    space.load("id;qty;none;price\na;5;;1,075\n")
    assert space.rows(f"select {', '.join(fields)} from t") == [(Decimal("1.075"),) * len(fields)]


def test_an_escape_in_json_is_no_part_of_the_digits_after_it(space):
    space.dataset("t", {"id": "string", "p": PRICE["p"] | {"currency": "£"}})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "p": "{{ msg.p }}"})
    space.source("m", decimal_mark=",")
    prices = [r"\u00a31.234", r"\u22121.234", r"1\u002E234"]
    space.load("".join(f'{{"id":"{number}","p":"{price}"}}\n' for number, price in enumerate(prices)), "f.jsonl")
    assert space.column("select p from t order by id") == [1234, -1234, 1234]


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
def test_digits_that_are_joined_or_cut_from_cells(space, name):
    space.dataset("t", PRICE | {"cut": PRICE["p"]})
    fields = {"id": "{{ msg.id }}", "p": "{{ msg.kg }}.{{ msg.g }}", "cut": "{{ msg.code | slice: 4, 5 }}"}
    space.mapping("m", "t", fields)
    space.source("m", decimal_mark=",")
    rows = [{"id": key, "kg": kg, "g": "075", "code": "47111.250", "sum": "1.075"} for key, kg in ("a1", "b2")]
    lines = map(json.dumps, rows) if name == "f.jsonl" else map(";".join, [rows[0], *(row.values() for row in rows)])
    space.load("\n".join(lines) + "\n", name)
    assert space.rows("select id, p, cut from t") == [("b", Decimal("2.075"), 1250)]
    assert space.rejected("code") == [("ambiguous_number",)]
