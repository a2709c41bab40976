"""Each line of a file, and each cell with a value, is landed, rejected, filtered or reported."""

import io
import json

import openpyxl
import polars as pl
import pytest

from rowcall.tasks import read
from tests.support.receiver import receiving

STOCK = {"item": "string", "qty": "int"}
DATED = {"path": "inbox/{date}.csv", "mode": "snapshot"}


def warnings(batch):
    return [(warning["code"], warning["count"]) for warning in batch["warnings"]]


def test_a_column_with_no_name_or_a_repeated_one_can_be_read(space):
    space.table({"column_1": "string", "qty": "int", "qty_2": "int", "column_4": "string"}, key=["column_1"])
    batch = space.load(",qty,QTY,\na,1,2,x\nb,3,4,\n")
    assert space.rows("select column_1, qty, qty_2, column_4 from t order by 1") == [
        ("a", 1, 2, "x"),
        ("b", 3, 4, None),
    ]
    assert batch["warnings"] == []
    assert space.counts(",qty,QTY,\na,1,2,\n") == {"read": 1, "updated": 1}


def test_a_made_up_name_takes_no_real_one(space):
    space.table({"a": "string", "a_2": "string", "a_3": "string"}, key=["a"])
    space.load("a,a,a_2\nfirst,second,third\n")
    assert space.rows("select a, a_2, a_3 from t") == [("first", "third", "second")]


def test_unread_values_under_no_name_warn_once_and_are_noted_after(space):
    space.table(STOCK, key=["item"])
    assert warnings(space.load(",item,qty,qty,\n0,bolt,1,,x\n1,nut,2,9,y\n")) == [
        ("unnamed_column", n) for n in (2, 1, 2)
    ]
    again = space.load(",item,qty,qty,\n0,bolt,3,8,x\n")
    assert (again["warnings"], len(again["notes"])) == ([], 3)
    assert space.rows("select item, qty from t order by 1") == [("bolt", 3), ("nut", 2)]


@pytest.mark.parametrize("header", ["id,item,bin,", "id,item,bin"])
def test_a_value_that_shifted_past_the_last_column_rejects_its_row(space, header):
    space.table({"id": "string", "item": "string", "bin": "string"})
    space.load(f"{header}\n1,bolt,A1,\n2,nail, small,B2\n3,pin,C3,\n")
    assert space.rejected() == [(3, "too_many_cells")]
    assert space.column("select bin from t order by id") == ["A1", "C3"]


def test_cells_to_the_right_of_a_sheets_header_are_reported_and_can_be_read(space):
    book = openpyxl.Workbook()
    for row in (["item", "qty"], ["bolt", 1], ["nut", 2, None, "ask Ann"], ["pin", 3]):
        book.active.append(row)
    book.save(content := io.BytesIO())
    space.table(STOCK, key=["item"])
    assert warnings(space.load(content.getvalue(), "a.xlsx")) == [("unnamed_column", 1)]
    space.table(STOCK | {"column_4": "string"}, key=["item"], dataset={"schema_version": 2})
    space.ingest(again=True)
    assert space.column("select column_4 from t order by item") == [None, "ask Ann", None]


@pytest.mark.parametrize(
    ("sorted_file", "above"),
    [("bolt,1\ngear,2\nitem,qty\nnut,3\n", [1, 2]), ("bolt,1\ngear,\nnut,3\nitem,qty\n", [1, 3])],
)
def test_records_above_the_header_are_rejected_and_not_removed(space, sorted_file, above):
    space.table(STOCK, key=["item"], **DATED)
    space.load("item,qty\nbolt,1\ngear,2\nnut,3\n", "2026-03-01.csv")
    assert "removed" not in space.counts(sorted_file, "2026-03-02.csv")
    space.replay()
    assert space.rejected() == [(line, "above_header") for line in above]
    assert space.column("select item from t order by 1") == ["bolt", "gear", "nut"]


def test_records_above_the_header_are_seen_among_repeated_lines(space, noted_lines):
    space.table(STOCK, key=["item"], **DATED)
    rows = [f"item{n},{n}\n" for n in range(40)]
    space.load("".join(["item,qty\n", *rows]), "2026-03-01.csv")
    counts = space.counts("".join([*rows[:9], "item,qty\n", *rows[9:]]), "2026-03-02.csv")
    assert counts == {"read": 40, "rejected": 9, "unchanged": 31}


def test_titles_are_counted_and_warn_when_there_are_more_or_fewer(space):
    space.table(STOCK, key=["item"])
    assert warnings(space.load("Stock list,\nPrinted,by Ann\n\nitem,qty\nbolt,1\n")) == [("lines_above_header", 3)]
    same = space.load("Stock list,\nPrinted,by Bo\n\nitem,qty\nbolt,2\n")
    assert same["warnings"] == []
    assert same["notes"] == ["Passed over 2 lines above the header, with 3 values (lines 1 to 2)."]
    assert warnings(space.load("Stock list\nitem,qty\nbolt,3\n")) == [("lines_above_header", 1)]


def test_header_row_declares_the_lines_above_to_be_titles(space):
    space.table(STOCK, key=["item"], header_row=2)
    assert space.counts("Page,1\nitem,qty\nbolt,1\n") == {"read": 1, "created": 1}


def test_a_warning_leaves_the_status_alone_and_shows_everywhere(space):
    space.table(STOCK, key=["item"])
    with receiving() as receiver:
        space.settings(notify=receiver.url.replace("http://", "json://"))
        space.write("inbox/f.csv", "Stock\nitem,qty\nbolt,1\n")
        code, printed, _ = space.command("ingest")
        space.load("Stock\nitem,qty\nbolt,2\n")
    message = "Passed over 1 line above the header, with 1 value (line 1)."
    assert (code, printed.splitlines()[-1]) == (0, f"Warning: inbox/f.csv: {message}")
    (alert,) = receiver.heard
    assert (alert["title"].endswith("completed with warnings"), message in alert["message"]) == (True, True)
    stored = space.rows("select status, warnings from rowcall.batches order by number")
    assert [(status, json.loads(listed)) for status, listed in stored] == [
        ("completed", [{"code": "lines_above_header", "message": message, "count": 1}]),
        ("completed", []),
    ]


@pytest.mark.parametrize("key", [["id"], None])
@pytest.mark.parametrize("end", ["K085,12", "K08", 'K085,"12'])
def test_a_file_that_is_cut_off_lands_no_wrong_value_and_removes_nothing(space, key, end):
    space.table({"id": "string", "paid": "decimal"}, key=key, mode="snapshot" if key else "changes")
    space.load("id,paid\nK084,7\nK085,12085.50\nK086,9\n")
    before = space.rows("select id, paid from t order by 1")
    assert space.counts(f"id,paid\nK084,7\n{end}") == {"read": 2, "unchanged": 1, "rejected": 1}
    space.replay()
    assert space.rows("select id, paid from t order by 1") == before
    assert space.rejected("line") == [(3,)]


def test_files_of_one_run_are_held_to_the_line_ends_of_the_earlier_ones(space):
    space.table(STOCK, key=["item"])
    for name, content in {"a": "item,qty\nbolt,1\n", "b": "item,qty\nnut,2", "c": "item,qty\npin,3"}.items():
        space.write(f"inbox/{name}.csv", content)
    space.ingest()
    assert space.rejected("file", "code") == [(f"inbox/{name}.csv", "maybe_cut_off") for name in "bc"]
    space.source("t", cut_off_row="load")
    space.replay()
    assert space.column("select qty from t order by 1") == [1, 2, 3]


def test_a_source_that_never_ends_its_last_line_loads_it(space):
    space.table(STOCK, key=["item"])
    assert [space.counts(f"item,qty\nbolt,{n}") for n in (1, 2)] == [
        {"read": 1, "created": 1},
        {"read": 1, "updated": 1},
    ]


def test_json_lines_that_are_cut_off_remove_nothing(space):
    space.table(STOCK, key=None)
    space.load('{"item": "a"}\n{"item": "b"}\n{"item": "c"}\n', "f.jsonl")
    assert space.counts('{"item": "a"}\n{"ite', "f.jsonl") == {"read": 2, "unchanged": 1, "rejected": 1}


@pytest.mark.parametrize(("name", "content"), [("f.csv", ""), ("f.csv", "\n\n"), ("f.csv", "\ufeff"), ("f.json", "")])
def test_an_empty_file_is_refused(space, name, content):
    space.table(STOCK, key=["item"])
    assert "file_empty" in space.refusal(content, name)


def test_a_format_with_no_header_may_have_no_bytes(space):
    space.table(STOCK, key=["item"], columns=["item", "qty"])
    assert (space.counts("", "f.csv"), space.counts("", "f.jsonl")) == ({}, {})


def test_a_filter_can_skip_a_note_of_one_cell_below_the_table(space):
    space.dataset("t", STOCK, key=["item"])
    space.mapping("m", "t", None, filter_template='{% if msg.item contains "rows affected" %}footer{% endif %}')
    space.source("m", **DATED)
    space.load("item,qty\nbolt,1\nnut,2\n\n(2 rows affected)\n", "2026-03-01.csv")
    counts = space.counts("item,qty\nbolt,1\n\n(1 rows affected)\n", "2026-03-02.csv")
    assert counts == {"read": 2, "filtered": 1, "unchanged": 1, "removed": 1}


def test_a_note_below_an_empty_row_is_no_record_but_a_bare_key_is(space):
    space.table(STOCK, key=["item"])
    assert space.counts("item,qty\nbolt,1\n,\nK2,\n", "a.csv") == {"read": 2, "created": 2}
    space.load("item,qty\nnut,1\n,\nFigures are provisional.,\n2026,\n", "b.csv")
    space.replay()
    assert space.rejected() == [(4, "totals_row"), (5, "totals_row")]


def test_totals_are_no_record_wherever_they_stand(space):
    space.table({"item": "string", "bin": "string", "qty": "int"}, key=["item"])
    space.load("item,bin,qty\nbolt,A,1\nSubtotal,,1\n" + "".join(f"nut{n},B,1\n" for n in range(9)))
    assert space.rejected() == [(3, "totals_row")]


def test_a_trailer_is_no_row_and_a_file_without_it_is_refused(space):
    space.table(STOCK, key=["item"], trailer={"match": "^TRL", "columns": ["tag", "count", "total"]}, settle=0, **DATED)
    space.load("item,qty\nbolt,1\nnut,2\nTRL,2,3\n", "2026-03-01.csv")
    batch = space.load("item,qty\nbolt,1\nTRL,1,1", "2026-03-02.csv")
    assert (batch["status"], batch["notes"]) == ("completed", ["The trailer has 1 line."])
    assert space.column("select item from t") == ["bolt"]
    assert "does not match the last line" in space.refusal("item,qty\nnut,1\n", "2026-03-03.csv")
    assert "fewer cells" in space.refusal("item,qty\nnut,1\nTRL,1", "2026-03-03.csv")


def test_json_lines_can_have_a_trailer(space):
    space.table(STOCK, key=["item"], trailer={"match": '"rows":'})
    assert space.counts('{"item": "a", "qty": 1}\n{"rows": 1}\n', "f.jsonl") == {"read": 1, "created": 1}


def test_a_young_file_waits_for_its_trailer(space):
    space.table(STOCK, key=["item"], trailer={"match": "^TRL"}, settle="1h")
    space.write("inbox/f.csv", "item,qty\nbolt,1\n")
    report = space.ingest()
    assert (report["batches"], [file["code"] for file in report["waiting"]]) == ([], ["trailer_missing"])
    assert space.counts("item,qty\nbolt,1\nnut,2\nTRL\n") == {"read": 2, "created": 2}


@pytest.mark.parametrize("match", ["(", "x*", "(?=a)"])
def test_check_refuses_a_trailer_that_cannot_work(space, match):
    space.table(STOCK, key=["item"], trailer={"match": match})
    code, _, errors = space.command("check")
    assert (code, "/trailer/match" in errors) == (2, True)


def test_objects_in_other_arrays_are_reported(space):
    space.table(STOCK, key=["item"], records_at="/rows")
    content = json.dumps({"rows": [{"item": "a", "qty": 1}], "errors": [{"code": 1}, {"code": 2}], "tags": ["x"]})
    assert warnings(space.load(content, "f.json")) == [("unread_array", 2)]


@pytest.mark.parametrize("where", ["reading", "mapping"])
def test_a_panic_in_a_library_refuses_one_file_and_the_run_goes_on(space, monkeypatch, where):
    def panicking(function, is_due):
        def call(*arguments):
            if is_due(*arguments):
                raise pl.exceptions.PanicException("secret cell")
            return function(*arguments)

        return call

    if where == "mapping":
        monkeypatch.setattr(read, "read", panicking(read.read, lambda batch, *_: batch.label == "a.csv"))
    else:
        from rowcall.connectors import readers

        monkeypatch.setattr(
            readers, "encoding_of", panicking(readers.encoding_of, lambda path, _: path.name == "a.csv")
        )
    space.table(STOCK, key=["item"])
    space.write("inbox/a.csv", "item,qty\nbolt,1\n")
    space.write("inbox/b.csv", "item,qty\nnut,2\n")
    code, report = space.json("ingest")
    assert (code, [batch["status"] for batch in space.batches()]) == (1, ["failed", "completed"])
    assert "secret" not in str(report)


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ({}, "1000,a,1\nid,name,n\nx0,c,3\n"),
        ({}, "1000,,\n\nid,name,n\nx0,c,3\n"),
        ({"header_row": 2}, "1000,a,1\nid,name,n\nx0,c,3\n"),
        ({"extra_header_rows": 1}, "id,name,n\n1000,5,none yet\nx0,c,3\n"),
    ],
)
def test_a_snapshot_keeps_a_record_whose_line_is_among_the_headers(space, options, content):
    fields = {"id": "string", "name": "string", "n": "int"}
    space.table(fields, **DATED)
    space.load("id,name,n\n1000,a,1\nx0,c,3\n", "2026-03-01.csv")
    space.source("t", **DATED, **options)
    assert "removed" not in space.counts(content, "2026-03-02.csv")


@pytest.mark.parametrize("titles", ["Stock,\n", "Account:,12345\n", "Account,12345\n\n"])
def test_titles_as_wide_as_the_table_stop_no_removal(space, titles):
    space.table(STOCK, key=["item"], **DATED)
    space.load("item,qty\nbolt,1\nnut,\npin,3\n", "2026-03-01.csv")
    assert space.counts(f"{titles}item,qty\nbolt,1\nnut,\n", "2026-03-02.csv") == {
        "read": 2,
        "unchanged": 2,
        "removed": 1,
    }


def test_doubled_line_ends_make_no_note_of_a_last_record(space):
    space.table(STOCK, key=["item"])
    content = "item,qty\nbolt,1\nnut,2\npin,\n\nPrinted by the shop,\n"
    assert space.counts(content.replace("\n", "\r\r\n")) == {"read": 4, "created": 3, "rejected": 1}


def test_a_file_must_end_with_its_trailer(space):
    space.table(STOCK, key=["item"], trailer={"match": "^TRL"}, settle=0)
    assert "trailer_missing" in space.refusal("item,qty\nbolt,1\nTRL01,25\nnut,2")
    assert warnings(space.load("item,qty\nbolt,1\nTRL01,25\nnut,2\nTRL,3\n")) == [("trailer_among_rows", 1)]


@pytest.mark.parametrize(
    ("name", "whole", "cut"),
    [
        ("f.jsonl", '{"item": "a", "qty": 1}\n{"item": "b", "qty": 1}\n', 23),
        ("f.csv", "item,qty\r\na,1\r\nb,2\r\n", 14),
    ],
)
def test_a_file_that_is_cut_off_at_a_rows_end_removes_nothing(space, name, whole, cut):
    space.table(STOCK, key=["item"], mode="snapshot")
    space.load(whole, name)
    assert warnings(space.load(whole[:cut], name)) == [("maybe_cut_off", 1)]
    assert space.column("select item from t order by 1") == ["a", "b"]


def test_errors_are_not_records_and_an_empty_list_of_them_stops_nothing(space):
    space.table(STOCK, key=["item"])
    rows = [{"item": "a", "qty": 1}]
    for document in ({"errors": rows, "orders": None}, {"errors": rows, "data": {"orders": []}}):
        assert "`records_at`" in space.refusal(json.dumps(document), "f.json")
    assert space.counts(json.dumps({"data": rows, "errors": [], "links": []}), "f.json") == {"read": 1, "created": 1}


def test_doubled_line_ends_make_no_notes_of_many_last_records(space):
    space.table(STOCK, key=["item"])
    content = "item,qty\nbolt,1\n" + "".join(f"{item},\n" for item in ("nut", "pin", "cog", "rod", "tap", "key"))
    assert space.counts(content.replace("\n", "\r\r\n")) == {"read": 7, "created": 7}
    assert space.counts("item,qty\n\nawl,\n\nbit,\n\ncap,\n\n", "g.csv") == {"read": 3, "created": 3}


def test_what_an_api_says_beside_its_records_is_no_rival_to_them(space):
    space.table(STOCK, key=["item"])
    asides = [{"sort": [["item", "desc"]]}, {"meta": {"order": [["qty", "asc"]]}}, {"errors": [], "messages": []}]
    asides.append({"meta": [], "facets": []})
    for number, aside in enumerate(asides):
        space.write(f"inbox/{number}.json", json.dumps(aside | {"data": [{"item": f"i{number}", "qty": 1}]}))
    assert space.ingest()["status"] == "completed"
    assert space.column("select item from t order by 1") == ["i0", "i1", "i2", "i3"]
    assert "`records_at`" in space.refusal('{"data": [], "results": [{"item": "x", "qty": 1}]}', "f.json")
    renamed = {"rows": [["item", "count"], ["a", 1]], "meta": [{"item": "x", "qty": 1}]}
    assert "`records_at`" in space.refusal(json.dumps(renamed), "g.json")


def test_a_wrapper_with_the_keys_of_its_records_is_not_taken_for_the_only_one(space):
    space.table(STOCK, key=["item"])
    content = json.dumps({"item": "export", "qty": 2, "rows": [{"item": "a", "qty": 1}, {"item": "b", "qty": 1}]})
    assert "`records_at`" in space.refusal(content, "f.json")
    assert warnings(space.load(content.replace("rows", "parts").replace("export", "kit"), "e.json")) == [
        ("unread_array", 2)
    ]
    space.source("t", records_at="/rows")
    assert space.counts(content, "f.json") == {"read": 2, "created": 2}
    space.source("t", records_at="")
    assert space.counts(content, "g.json") == {"read": 1, "created": 1}


def test_the_line_end_of_a_lone_header_says_nothing_of_how_rows_end(space):
    space.table(STOCK, key=["item"])
    space.load("item,qty\n", "a.csv")
    assert space.counts("item,qty\nbolt,1\nnut,2", "b.csv") == {"read": 2, "created": 2}
