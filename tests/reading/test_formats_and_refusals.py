"""A file as people really save it loads like a clean one, or is refused with its cause."""

import bz2
import datetime
import gzip
import io
import json
from decimal import Decimal

import polars as pl
import pyarrow
import pytest
import xlsxwriter

from rowcall.contracts import limits
from rowcall.tasks import read
from tests.support.fee_files import FIELDS, workbook, zipped

CLEAN = 'id,name,day,fee\n007,"Zoë, ""Z""",2026-03-01,12.50\n008,Müller,2026-03-14,\n'
EXPECTED = [
    ("007", 'Zoë, "Z"', datetime.date(2026, 3, 1), Decimal("12.5")),
    ("008", "Müller", datetime.date(2026, 3, 14), None),
]
OBJECTS = [
    {"id": "007", "name": 'Zoë, "Z"', "day": "2026-03-01", "fee": 12.5},
    {"ID": "008", "name": "Müller", "day": "2026-03-14"},
]
LINES = "\n".join(map(json.dumps, OBJECTS))


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"Zoë{mark}", "Zoë,")


def parquet():
    pl.DataFrame(EXPECTED, schema=list(FIELDS), orient="row").with_columns(blob=b"\xff").write_parquet(
        buffer := io.BytesIO()
    )
    return buffer.getvalue()


SAME = {
    "semicolons.csv": separated(";").replace("12.50", "12,50"),
    "tabs.txt": separated("\t"),
    "pipes.dat": separated("|"),
    "declared.csv": "sep=~\n" + separated("~"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "mixed ends.csv": CLEAN.replace("\n", "\r\n", 1).replace("50\n", "50\r"),
    "0 unended.csv": CLEAN.rstrip(),
    "utf16.csv": separated("\t").encode("utf-16"),
    "utf16 bare.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "late accent.csv": CLEAN.replace("\n", "\n" * 200_000, 1).encode("cp1252"),
    "titles.csv": 'Fees, by name\n"March; all"\n,,,\n\n' + CLEAN,
    "empty rows.csv": CLEAN.replace("\n", '\n\n,,,\n  \n"","",""\n') + "\x1a",
    "trailing.csv": CLEAN.replace("\n", ",,\n"),
    "trailing rows.csv": CLEAN.replace("\n", ",\n").replace("fee,", "fee"),
    "trailing header.csv": CLEAN.replace("fee", "fee,,"),
    "padded.csv": 'ID, Name , "DAY", fee\n007, "Zoë, ""Z""", 2026-03-01, 12.50\n008, Müller, 2026-03-14, \n',
    "invisible.csv": CLEAN.replace("id,name,day", "\u200bid,\u202aname\u202c,d\u00aday\u2060"),
    "open title.csv": '"Fees\n' + CLEAN,
    "underlined.csv": CLEAN.replace("\n", "\n--,----,---,---\n", 1),
    "kept zeros.csv": CLEAN.replace("007", '="007"').replace("008", '"=""008"""'),
    "unnamed index.csv": CLEAN.replace("id,", ",id,").replace("\n0", "\n1,0"),
    "lines.jsonl": LINES + "\r\n\r\n",
    "invisible.jsonl": LINES.replace('"name"', '"\u200bname"'),
    "lines.json": "\ufeff" + LINES,
    "array.json": json.dumps(OBJECTS),
    "pretty.json": json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-16"),
    "run.json": "".join(json.dumps(each, indent=1) for each in OBJECTS),
    "wrapper.json": json.dumps(
        {"name": "export", "tags": ["a"], "errors": [], "page": {"rows": OBJECTS}, "count": 2}, indent=1
    ),
    "no suffix": json.dumps(OBJECTS),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.jsonl.zst": pyarrow.compress(LINES.encode(), "zstd", asbytes=True),
    "a.zip": zipped(**{"dir/a.json": json.dumps(OBJECTS), "__MACOSX/._a.json": "x"}),
    "a.xlsx": workbook("Fees"),
    "titled.xlsx.gz": gzip.compress(workbook("Fees", top=2)),
    "a.parquet": parquet(),
}
REFUSED = {
    "renamed.csv": (CLEAN.replace("id,", "idd,"), "nearest is `idd`"),
    "headless.csv": (CLEAN.partition("\n")[2], "`columns`"),
    "two arrays.json": (json.dumps({"a": OBJECTS, "b": OBJECTS}), "`records_at`"),
    "cut.json": (json.dumps(OBJECTS, indent=1)[:-20], "past line 8"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "cut.csv.zst": (pyarrow.compress(CLEAN.encode() * 99, "zstd", asbytes=True)[:-9], "cut short"),
    "cut.parquet": (parquet()[:-30], "cut short"),
    "cut.xlsx": (workbook("Fees")[:-99], "cut short"),
    "two.zip": (zipped(a=CLEAN, b=CLEAN), "holds 2 files"),
    "two.xlsx": (workbook("March", "April"), "`sheet`"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "damaged"),
    "page.xls": ("<html><table><tr><td>id</td></tr></table></html>", "HTML"),
    "a.ods": (zipped(mimetype="", content=""), "damaged"),
    "a.csv.bz2": (bz2.compress(CLEAN.encode()), "not with gzip"),
    "wide.csv": ("id" + ",x" * limits.COLUMNS, "too_many_columns"),
    "long.csv": (CLEAN + "x" * (limits.ROW_BYTES + 1), "line 4"),
    "deep.json": ('[{"id": ' + "[" * 99_999 + "]" * 99_999 + "}]", "32 levels"),
    "bomb.csv.gz": (gzip.compress(bytes(limits.EXPANSION_ALLOWANCE_BYTES + 2**20)), "file_too_large"),
}


@pytest.mark.slow
def test_every_way_of_saving_gives_the_same_records(space):
    space.table(FIELDS, key=None)
    for name, content in SAME.items():
        space.write(f"inbox/{name}", content)
    assert {
        batch["file"]: batch.get("errors") or batch["rejection_reasons"]
        for batch in space.ingest()["batches"]
        if batch["status"] != "completed"
    } == {}
    found = space.rows("select natural_key, id, name, day, fee from t order by id")
    for name in SAME:
        assert [row[1:] for row in found if row[0].startswith(f"inbox/{name}|")] == EXPECTED, name


@pytest.mark.slow
def test_a_refusal_names_its_cause_and_the_run_goes_on(space):
    space.table(FIELDS)
    for name, (content, _) in REFUSED.items():
        space.write(f"inbox/{name}", content)
    space.write("inbox/zz.csv", CLEAN)
    code, report = space.json("ingest")
    errors = {batch["file"].removeprefix("inbox/"): str(batch.get("errors")) for batch in report["batches"]}
    assert {name: errors[name] for name, (_, cause) in REFUSED.items() if cause not in errors[name]} == {}
    assert (code, space.column("select count(*) from t")) == (1, [2])


OPTIONS = [
    ("a.csv", CLEAN.partition("\n")[2], {"columns": list(FIELDS)}),
    ("a.csv", "id,name,day,fee\nx\n" + CLEAN, {"header_row": 3}),
    ("a.csv", separated("^").encode("cp850"), {"delimiter": "^", "encoding": "cp850"}),
    (
        "a.csv",
        CLEAN.replace("14,", "14,NULL").replace("2026-03-01", "1.3.2026"),
        {"null_values": ["NULL"], "dates": "dmy"},
    ),
    ("a.csv", CLEAN.replace("id,", "Ref No,"), {"aliases": {"id": ["ref no"]}}),
    ("a.csv", LINES.replace('14"', '14", "fee": "-"'), {"format": "jsonl", "null_values": "-"}),
    ("a.json", json.dumps({"a": [{"id": "x"}], "b/c": [0, {"d": OBJECTS}]}), {"records_at": "/b~1c/1/d"}),
    ("a.xlsx", workbook("March", "April"), {"sheet": "April"}),
]


@pytest.mark.parametrize(("name", "content", "options"), OPTIONS, ids=[" ".join(each[2]) for each in OPTIONS])
def test_reading_options(space, name, content, options):
    space.table(FIELDS, **options)
    assert space.counts(content, name) == {"read": 2, "created": 2}
    assert space.rows("select id, name, day, fee from t order by 1") == EXPECTED


def test_csv_spectrum(space, test_data):
    folder = test_data / "conformance/csv-spectrum"
    space.dataset("t", {"cells": "json"}, key=None)
    space.mapping("m", "t", '{"cells": {{ msg | to_json }}}')
    space.source("m", path=str(folder / "csvs/*.csv"), cut_off_row="load")
    space.ingest()
    found = space.rows("select natural_key, cells from t_history order by _line")
    for path in folder.glob("json/*.json"):
        assert [json.loads(cells) for key, cells in found if f"/{path.stem}.csv|" in key] == json.loads(
            path.read_bytes()
        ), path.stem


def test_lines_are_physical_lines(space):
    space.table({"id": "int", "note": "string"}, optional_columns=["note"])
    space.load('Title\r\n\r\nid,note\r\n1,"a\r\n\r\nb"\r\nx,"c\r\nd"\r\n\r\ny,\r\nid,note\r\n', "a.csv")
    space.load('{"rows": [\n {"id": 1},\n\n {"id":\n "z"}, 5, {"id": 01}\n]}', "b.json")
    assert space.rejected() == [
        (7, "invalid_int"),
        (10, "invalid_int"),
        (11, "repeated_header"),
        (4, "invalid_int"),
        (5, "not_an_object"),
        (5, "invalid_json"),
    ]
    assert [space.rejection(each)["original"] for each in ("R1", "R4")] == ['x,"c\r\nd"', '{"id":\n "z"}']


def test_one_trailing_separator_may_hide_a_shifted_cell(space):
    space.table({"id": "string", "name": "string", "note": "string"})
    space.load("id,name,note\n1,Lee,\n2,Kim, Ann,\n3,Roy,x\n")
    assert space.rejected() == [(3, "too_many_cells")]


def test_a_totals_row_is_no_record(space):
    space.table(FIELDS)
    space.load(CLEAN + "Total:,,,12.-\nPrinted by Ann,,,\n")
    assert space.rejected() == [(4, "totals_row"), (5, "totals_row")]
    assert space.replay()["batches"][0]["rejection_reasons"][0]["code"] == "totals_row"
    space.source("t", totals_row="load")
    assert space.replay()["batches"][0]["mappings"]["t"]["created"] == 2


def test_spaces_after_separators_may_be_left_out_before_quotes(space):
    space.table({"id": "string", "name": "string"})
    space.load('id, name\n1,"Lee,Ann"\n2,"two\nlines"\n3, Bo\n4, Cy\n')
    assert space.column("select name from t order by id") == ["Lee,Ann", "two\nlines", "Bo", "Cy"]


def test_a_damaged_byte_costs_its_line(space):
    space.table(FIELDS)
    space.load(CLEAN.encode().replace(b'Z""', b'\xff""'))
    assert space.rejected() == [(2, "undecodable")]
    assert "\\xff" in space.rejection("R1")["original"]
    assert space.column("select name from t") == ["Müller"]


def test_a_merged_cell_is_in_each_of_its_rows(space):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", 1, 2, 3])
        sheet.write(0, 1, "region")
        sheet.merge_range("B2:B3", "North")
    space.table({"id": "int", "region": "string"})
    space.load(buffer.getvalue(), "a.xlsx")
    assert space.column("select region from t order by id") == ["North", "North", None]


def test_a_renamed_column_refuses_the_file_until_it_is_declared(space):
    space.dataset("t", {"id": "string", "v": "string"})
    space.mapping(
        "m", "t", '{% assign p = msg.row %}{"id": "{{ msg.id }}", "v": "{% if p.kind %}{{ p.colour }}{% endif %}"}'
    )
    space.source("m")
    space.load("id,kind,colour,extra\n1,k,red,x\n")
    assert "nearest is `color`" in space.refusal("id,kind,color,extra\n1,k,blue,x\n")
    space.source("m", aliases={"colour": "color"}, optional_columns=["kind"])
    assert space.load("id,kind,color,extra,more\n1,k,blue,x,y\n")["notes"] == [
        "New columns that no mapping reads: more."
    ]
    assert space.column("select v from t") == ["blue"]
    assert space.counts("id,color\n1,blue\n")["updated"] == 1


def test_keys_that_every_row_had_may_not_vanish(space):
    space.dataset("t", {"id": "string", "city": "string", "v": "string"})
    space.mapping(
        "m", "t", {"id": "{{ msg.id }}", "city": "{{ msg.home.city }}", "v": "{{ msg.v }}"}, record_type="{{ msg.op }}"
    )
    space.source("m")
    space.load('{"id": 1, "home": {"city": "a"}, "v": 1}\n{"id": 2, "home": {"city": null}}', "f.jsonl")
    assert space.counts('{"id": 2, "op": "deleted"}', "f.jsonl") == {"read": 1, "deleted": 1}
    assert "`home.city`" in space.refusal('{"id": 1, "home": {"City": "a"}}', "f.jsonl")
    assert space.counts('{"id": 1, "home": {"city": "b"}}', "f.jsonl")["updated"] == 1


def test_an_identity_mapping_keeps_its_columns(space):
    space.table({"id": "string", "firstName": "string", "v": "string"})
    space.load("id,First Name\n1,a\n")
    assert "`firstName`" in space.refusal("id,given\n1,a\n")
    assert space.counts("id,first_name\n1,a\n") == {"read": 1, "unchanged": 1}


def test_a_file_that_changes_while_it_is_read_is_not_committed(space, monkeypatch):
    space.table(FIELDS)
    with monkeypatch.context() as meddling:
        original = read.read
        meddling.setattr(
            read, "read", lambda *given: space.write("inbox/f.csv", CLEAN + "009,a,,\n") and original(*given)
        )
        assert "file_changed" in space.refusal(CLEAN)
    assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 3


@pytest.mark.parametrize("content", ["id,name,day,fee\n", "[]", '{"rows": []}'])
def test_a_file_with_no_rows(space, content):
    space.table(FIELDS)
    assert space.counts(content, "f.json" if content[:1] in ("[", "{") else "f.csv") == {}


def test_a_json_array_across_blocks(space, small_blocks):
    space.table({"id": "int", "v": "string"})
    rows = [{"id": n, "v": '],[{"\\' * (n % 9)} for n in range(3_000)]
    space.load(json.dumps({"skipped": list(range(9_999)), "rows": rows, "after": "x"}, indent=0), "f.json")
    assert space.rows("select id, coalesce(v, ''), _line from t_history order by 1") == [
        (n, row["v"], 10_004 + 4 * n) for n, row in enumerate(rows)
    ]
