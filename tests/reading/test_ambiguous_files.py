"""Where a file has two readings, the right one lands or a message names the cause. A guess never lands."""

import csv
import io
import json
from datetime import timedelta

import openpyxl
import pytest
import xlsxwriter

TEXT = {"id": "string", "v": "string"}


def load_each(space, files, **options):
    """For each file, its records with the lines and codes of its rejections, or else why it was refused."""
    space.table(TEXT, key=None, **options)
    for name, content in files.items():
        space.write(f"inbox/{name}", content)
    errors = {batch["file"]: batch.get("errors") for batch in space.ingest()["batches"]}
    is_empty = all(errors.values())
    records = [] if is_empty else space.rows("select natural_key, id, v from t_history order by _line")
    rejected = space.rejected("file", "line", "code")
    return {
        name: " ".join(each["message"] for each in errors[f"inbox/{name}"] or ())
        or [each[1:] for each in (*records, *rejected) if each[0].partition("|")[0] == f"inbox/{name}"]
        for name in files
    }


def as_csv(*rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([("id", "v"), *rows])
    return text.getvalue()


def test_a_cell_of_several_lines_is_one_cell(space):
    cells = [
        ("Ann", "12 High St\nLeeds,UK"),
        ("Ann", "Acme, Inc\nHigh St, Flat 2\nLeeds, UK"),
        ("Ann", "Flat 2\n12 High St,Leeds\n\nUK"),
        ("1", "12 High St\r\nLeeds,UK"),
        ("1", "Flat 2\n12, High St"),
        ("1", "Flat 2\n12 High St,Leeds"),
        ("Ann\nLee", "a"),
    ]
    found = load_each(space, {f"{at}.csv": as_csv(row, ("Bob", "b")) for at, row in enumerate(cells)})
    assert list(found.values()) == [[row, ("Bob", "b")] for row in cells]


def test_a_stray_quote_cannot_close_an_unclosed_one(space):
    many = [(f"x{'y' * count}", "nut") for count in range(30)]
    files = {
        "ids.csv": 'id,v\nA1,"5 bolt\nB2,nut\nC3,3"\nD4,"Dear all,\nthanks, bye"\n',
        "far.csv": as_csv(*many).replace("\n", '\nAnn,"open\n', 1) + 'Bob,3"\n',
    }
    assert load_each(space, files) == {
        "ids.csv": [("B2", "nut"), ("C3", '3"'), ("D4", "Dear all,\nthanks, bye"), (2, "unclosed_quote")],
        "far.csv": [*many, ("Bob", '3"'), (2, "unclosed_quote")],
    }


@pytest.mark.slow
def test_lines_that_may_be_a_cell_or_rows_are_rejected_until_declared(space):
    cells = [("7", "readings\n1,20\n2,35"), ("Ann", "bolt\nBob,3"), ("Ann", "a\nBob,b\nCy,c")]
    found = load_each(space, {f"{at}.csv": as_csv(row, ("8", "b")) for at, row in enumerate(cells)})
    assert list(found.values()) == [[("8", "b"), (2, "doubtful_quote")]] * 3
    assert space.replay()["batches"][0]["mappings"]["t"]["rejected"] == 1
    space.source("t", doubtful_quotes="load")
    space.replay()
    space.load('id,v\n1,"a\n2,b"\n3,c\n', "z.csv")
    assert space.rows("select id, v from t where v like '%,%' order by natural_key") == [*cells, ("1", "a\n2,b")]


def test_a_workbook_cell_with_no_value_is_rejected(space):
    book = openpyxl.Workbook()
    for row in (["id", "v", "unread"], ["a", "=1+1"], ["b", "#REF!"], ["c", "1\nd,2\ne,3", "=1/0"], ["f", "#N/A"]):
        book.active.append(row)
    book.active.append(["g", timedelta(minutes=-30)])
    book.save(bare := io.BytesIO())
    with xlsxwriter.Workbook(zeroed := io.BytesIO()) as other:
        sheet = other.add_worksheet()
        sheet.write_column(0, 0, ["id", "a", "b", "c", "d"])
        sheet.write(0, 1, "v")
        for row, result in enumerate((0, 1.23456789012e-7, "#DIV/0!", False), 1):
            sheet.write_formula(row, 1, "=Z1", None, result)
    assert load_each(space, {"a.xlsx": bare.getvalue(), "b.xlsx": zeroed.getvalue()}, null_values="#N/A") == {
        "a.xlsx": [
            ("c", "1\nd,2\ne,3"),
            ("f", None),
            ("g", "-00:30:00"),
            (2, "uncalculated_formula"),
            (3, "error_cell"),
        ],
        "b.xlsx": [("b", "0.000000123456789012"), ("d", "false"), (2, "uncalculated_formula"), (4, "error_cell")],
    }
    space.replay()
    assert len(space.rejected()) == 4


def test_an_empty_array_on_the_way_to_the_records_is_not_broken_json(space):
    space.table({"id": "string", "v": "string"}, records_at="/pages/0/rows")
    space.write("inbox/a.json", '{"pages": []}')
    assert "The file has no array at `/pages/0/rows`" in "".join(space.command("ingest")[1:])


def words(text, encoding):
    return as_csv(*(("a", word) for word in text.split())).encode(encoding)


def test_western_text_needs_no_encoding_and_other_text_asks_for_it(space):
    western = ["Zoë", "£5 £6 €7", "AÇÃO créée Jääskeläinen Þórður", "„Gruß“ O\u2019Brien 25°C m² ¿Qué?"]
    others = {"shift_jis": "山田太郎 鈴木", "cp1251": "Иванов Петров", "gbk": "张伟 北京市", "big5": "台北市 台北市"}
    others |= {"cp1250": "Łódź Wałęsa", "mac_roman": "Müller José", "cp1253": "Αθήνα Γιώργος"}
    files = {f"{at}.csv": words(text, "cp1252") for at, text in enumerate(western)}
    found = load_each(space, files | {name: words(text, name) for name, text in others.items()})
    assert [" ".join(row[1] for row in found[name]) for name in files] == western
    assert [name for name in others if "Set `encoding`" not in found[name]] == []
    space.source("t", path="inbox/shift_jis", encoding="shift_jis")
    space.ingest()
    assert space.column("select v from t where natural_key like '%jis%' order by natural_key") == ["山田太郎", "鈴木"]


@pytest.mark.parametrize(
    ("declared", "actual"), [("cp1252", ["utf-8", "utf-16"]), ("utf-16", ["utf-8", "cp1252"]), ("utf-8", ["utf-16"])]
)
def test_a_wrong_encoding_option_is_named(space, declared, actual):
    found = load_each(space, {name: words("Zoë", name) for name in (declared, *actual)}, encoding=declared)
    assert found.pop(declared) == [("a", "Zoë")]
    assert found == {
        name: f"`encoding` is {declared}, but the file reads as {name}. Correct or remove it." for name in actual
    }


def test_among_several_arrays_the_records_are_those_with_the_columns(space):
    rows, errors = [{"id": "1"}, {"id": "2", "v": "a"}], [{"id": "e1", "message": "rate limited"}]
    loaded = [{"t": rows, "any": []}, {"links": [{"href": "x"}], "thing": rows}]
    refused = [{"orders": [], "errors": errors}, {"errors": [{"code": 1}], "orders": []}, {"new": rows, "gone": errors}]
    refused += [{"any": [], "thing": rows}, {"errors": rows, "orders": []}, {"errors": rows, "page": {"t": []}}]
    documents = [{"only": rows[:1], "tags": ["a"]}, *loaded, *refused, {"ann@x.example": rows, "bo@x.example": rows}]
    found = list(load_each(space, {f"{at}.json": json.dumps(each) for at, each in enumerate(documents)}).values())
    assert found[:3] == [[("1", None)], *[[("1", None), ("2", "a")]] * 2]
    assert [each.endswith("Name one with `records_at`.") and "@" not in each for each in found[3:]] == [True] * 7
    assert "(`/orders`, `/errors`)" in found[3]


def test_no_message_quotes_a_row_that_was_taken_for_the_header(space):
    space.dataset("t", TEXT)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.email }} {{ msg.phone }}"})
    space.source("m")
    assert "Ida" not in (message := space.refusal("Ida,jo@email.example\nBo,b\n"))
    assert "`columns`" in message
    assert "nearest is column 2" in (message := space.refusal("1001,jo@email.us,phone\n"))
    assert "jo@" not in message


def test_a_file_with_none_of_the_columns_does_not_land_as_blanks(space):
    assert "No row names the columns" in load_each(space, {"a.csv": "1,Ann\n2,Bob\n"})["a.csv"]


def test_keys_that_are_data_stay_out_of_the_log(space):
    space.table({"id": "string", "email": "string"})
    lines = '{"id": 1, "email": "a", "extra": 1, "jo@x.example": 1}\n{"id": 2, "email": "b", "extra": 1, "jsmith": 1}'
    (note,) = space.load(lines, "f.jsonl")["notes"]
    assert note == "Columns that no mapping reads: extra, 2 not named here."
    assert "nearest" not in space.refusal('{"id": 1, "jo@email.us": 1}\n{"id": 2, "emails": 1}', "f.jsonl")
    assert "nearest is `mail`" in space.refusal('{"id": 1, "mail": 1}\n{"id": 2, "mail": 1}', "f.jsonl")


def test_a_closing_line_is_no_record_and_an_ordinary_last_row_is(space):
    footers = ["Endsaldo;;1.170,00;EUR", "Closing balance;;1.170,00;", "Total;;1.170,00;EUR", ";Summe EUR;5,00 H;"]
    footers += ["31.10.2026;Kontostand am 31.10.2026;-5,00;€", "Subtotal;;5;\nTotal;;CHF 6;"]
    records = ["18.10.2026;Total;-50,00;", "Total Gym;;5;EUR", "Total;;5;FRA", "A7;Closing balance;5;EUR"]
    space.table(TEXT, key=None)
    for at, last in enumerate(footers + records):
        space.write(f"inbox/{at}.csv", f"id;v;amount;unit\n15.10.2026;Rent;5,00;EUR\n{last}\n")
    assert [batch["mappings"]["t"]["created"] for batch in space.ingest()["batches"]] == [1] * 6 + [2] * 4
    assert set(space.rejected("code")) == {("totals_row",)}
