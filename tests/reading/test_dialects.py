"""Each dialect that exports really have is refused with its option, loads with it, and is drafted with it."""

import datetime
import io
import json
import zipfile

import pytest
import yaml

from rowcall import Workspace
from tests.support.fee_files import zipped

FIELDS = {"id": "string", "item": "string", "n": "int"}
DIALECTS = {
    "backslash": (
        ("f.csv", '"id","item","n"\n"1","a \\"big\\" box","3"\n"2","C:\\\\ 5\\"","4"\n3,a\\,b\\c,5\n'),
        {"quoting": "backslash"},
        [("1", 'a "big" box', 3), ("2", 'C:\\ 5"', 4), ("3", "a,b\\c", 5)],
    ),
    "escaped line ends": (
        ("f.tsv", "id\titem\tn\n1\tfirst\\\nsecond\t3\n2\tC:\\\\\t4\n"),
        {"quoting": "backslash"},
        [("1", "first\nsecond", 3), ("2", "C:\\", 4)],
    ),
    "no quoting": (
        ("f.tsv", 'id\titem\tn\n1\t"Blue" paint\t3\n2\t"Red\t4\n3\tplain\t5\n'),
        {"quoting": "none"},
        [("1", '"Blue" paint', 3), ("2", '"Red', 4), ("3", "plain", 5)],
    ),
    "short rows": (
        ("f.csv", "id,item,n\n1,bolt\n2,nut,4\n3\n4,pin\n"),
        {"short_rows": "load"},
        [("1", "bolt", None), ("2", "nut", 4), ("3", None, None), ("4", "pin", None)],
    ),
    "several characters": (
        ("f.csv", 'id~|~item~|~n\n1~|~a|b~c\x1f~|~3\n2~|~"x~|~y\nz"~|~4\n'),
        {"delimiter": "~|~"},
        [("1", "a|b~c\x1f", 3), ("2", "x~|~y\nz", 4)],
    ),
    "doubled pipe": (
        ("f.txt", "id||item||n\n1||bolt||3\n2||||4\n"),
        {"delimiter": "||"},
        [("1", "bolt", 3), ("2", None, 4)],
    ),
    "tilde": (("f.csv", "id~item~n\n1~bolt~3\n"), {"delimiter": "~"}, [("1", "bolt", 3)]),
    "broken bar": (("f.csv", "id¦item¦n\n1¦bolt¦3\n"), {"delimiter": "¦"}, [("1", "bolt", 3)]),
    "units": (
        ("f.csv", "id,item,n\n,,(kg)\n1,bolt,3\n2,nut,4\n"),
        {"extra_header_rows": 1},
        [("1", "bolt", 3), ("2", "nut", 4)],
    ),
    "dashes for units": (
        ("f.csv", "id,item,n\n,,-\n1,bolt,3\n2,nut,4\n"),
        {"extra_header_rows": 1},
        [("1", "bolt", 3), ("2", "nut", 4)],
    ),
}


# Doubled pipes read the same as single ones around empty columns, so a load has nothing to say of them.
@pytest.mark.parametrize("dialect", [dialect for dialect in DIALECTS if dialect != "doubled pipe"])
def test_the_message_names_the_option_that_reads_it(space, dialect):
    (name, content), options, rows = DIALECTS[dialect]
    space.table(FIELDS)
    batch = space.load(content, name)
    assert f"`{next(iter(options))}" in json.dumps([batch.get("errors"), batch["rejection_reasons"], batch["warnings"]])
    space.source("t", **options)
    assert space.ingest(again=True)["status"] == "completed"
    assert space.rows("select id, item, n from t order by 1") == rows


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_draft_sets_the_option(space, dialect):
    (name, content), options, rows = DIALECTS[dialect]
    drafted = Workspace.init(space.path / "drafted", space.write(name, content))
    assert yaml.safe_load((drafted.path / "sources/f.yaml").read_text()).items() >= options.items()
    assert drafted.ingest()["status"] == "completed"
    assert drafted.sql("select id, item, n from f order by 1").rows() == rows


def test_rejected_rows_replay_under_the_option_that_they_needed(space):
    space.table(FIELDS)
    space.load('id,item,n\n1,"a \\"big\\" box",3\n2,nut\n')
    space.source("t", quoting="backslash", short_rows="load")
    space.replay()
    assert space.rows("select item, n from t order by id") == [('a "big" box', 3), ("nut", None)]


def test_one_damaged_line_does_not_change_a_drafts_dialect(space):
    rows = "".join(f"{n},bolt,3\n" for n in range(30))
    drafted = Workspace.init(space.path / "drafted", space.write("f.csv", f'id,item,n\n{rows}30,nut\n31,"a" b,4\n'))
    drafted.ingest()
    assert [each["code"] for each in drafted.rejections()] == ["too_few_cells", "misplaced_quote"]


def test_a_record_in_the_place_of_the_units_row_lands(space):
    space.table(FIELDS, extra_header_rows=1)
    assert space.counts("id,item,n\n1,bolt,3\n2,nut,4\n") == {"read": 2, "created": 2}


def test_columns_with_header_row_replace_the_header(space):
    space.table(FIELDS, columns=list(FIELDS), header_row=2)
    assert space.counts("Stock\nx,x,x\n1,bolt,3\n") == {"read": 1, "created": 1}


def test_a_draft_with_columns_sees_the_header_that_they_replace(space):
    sample = space.write("f.csv", "id,item,qty,item,qty\n1,bolt,3,nut,4\n2,nail,5,pin,6\n")
    drafted = Workspace.init(space.path / "drafted", sample, columns=["id", "item", "qty", "item2", "qty2"])
    drafted.ingest()
    assert drafted.sql("select qty, qty2 from f order by id").rows() == [(3, 4), (5, 6)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('[["id", "item", "n"],\n[1, "bolt", 3],\n[2, null, 4], [3], {"id": 4}]', {}),
        ('{"values": [["n", "ID", "item"], [3, 1, "bolt"], [4, 2, ""], [3], 7]}', {"records_at": "/values"}),
        ('{"values": [["n", "ID", "item"], [3, 1, "bolt"], [4, 2, ""], [3], 7]}', {}),
        ('[[1, "bolt", 3], [2, null, 4], [3], "x"]', {"columns": list(FIELDS)}),
    ],
)
def test_json_rows_may_be_arrays(space, content, options):
    space.table(FIELDS, **options)
    space.load(content, "f.json")
    assert space.rows("select id, item, n from t order by 1") == [("1", "bolt", 3), ("2", None, 4)]
    assert space.rejected("code") == [("too_few_cells",), ("not_an_array",)]


def test_json_arrays_with_no_header_ask_for_columns(space):
    space.table(FIELDS)
    assert "`columns`" in space.refusal('[[1, "bolt", 3]]', "f.json")


def test_member_names_a_file_of_a_zip(space):
    content = zipped(**{"readme.txt": "Hello", "export/stock_0301.csv": "id,item,n\n1,bolt,3\n"})
    space.table(FIELDS)
    assert "(readme.txt, export/stock_0301.csv). Name the one to read with `member`" in space.refusal(content, "f.zip")
    space.source("t", member="other*")
    assert "0 files that `member` matches" in space.refusal(content, "f.zip")
    space.source("t", member="stock_*.csv")
    assert space.counts(content, "f.zip") == {"read": 1, "created": 1}
    assert "`--member`" in space.command("init", "--from", space.write("g.zip", content))[2]
    assert space.command("init", "--from", space.path / "g.zip", "--member", "*.csv")[0] == 0


@pytest.mark.parametrize(("field", "value", "cause"), [("flag_bits", 1, "password"), ("compress_type", 9, "Deflate64")])
def test_a_zip_that_cannot_be_read_is_refused_for_its_true_cause(space, field, value, cause):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("f.csv", "id,item,n\n")
        setattr(archive.infolist()[0], field, value)
    space.table(FIELDS)
    assert cause in space.refusal(content.getvalue(), "f.zip")


def test_a_draft_cuts_the_seventh_digit_of_seconds(space):
    drafted = Workspace.init(space.path / "drafted", space.write("f.csv", "id,at\n1,2026-03-01T10:00:00.1234567Z\n"))
    drafted.ingest()
    assert drafted.sql('select "at" from f').item() == datetime.datetime(2026, 3, 1, 10, 0, 0, 123456, datetime.UTC)
