"""Headers of several rows, as pandas and pivot tables have, name the columns and never land as records."""

import csv
import io

import pytest
import xlsxwriter
import yaml

from rowcall import Workspace

SUMS = ",sales,sales,units\n,sum,mean,sum\nregion,,,\nEast,10,5,3\nWest,,,\n"
NAMES = ["region", "sales_sum", "sales_mean", "units_sum"]
# Each has two records. With the height that is drafted, and the fields.
HEADERS = {
    "two levels, with doubled line ends": (SUMS.replace("West,,,", "West,1,2,3").replace("\n", "\r\r\n"), 3, NAMES),
    "under a title": ("Sales by region\n\n" + SUMS, 3, NAMES),
    "two index levels, and named levels": (
        "measure,,sales,sales\nyear,,2024,2025\nregion,shop,,\nEast,a,1,2\nEast,b,3,4\n",
        3,
        ["region", "shop", "sales_2024", "sales_2025"],
    ),
    "a level of numbers": (",n,n\nmonth,1,2\nregion,,\nEast,7,8\nWest,9,6\n", 3, ["region", "n_1", "n_2"]),
    "an index level with no name": (
        ",,a,a\n,,x,y\nregion,,,\nEast,n,1,2\nEast,m,3,4\n",
        3,
        ["region", "column_2", "a_x", "a_y"],
    ),
    "three levels, over words": (",a,a\n,b,b\n,x,y\nname,,\nAnn,p,q\nBo,r,s\n", 4, ["name", "a_b_x", "a_b_y"]),
    "one label throughout": (
        "Price,Open,Close\nTicker,ABC,ABC\nDate,,\n2026-03-02,1,2\n2026-03-03,,\n",
        3,
        ["date", "open_abc", "close_abc"],
    ),
    "no index row": ("id,Q1,Q1,note\n,in,out,\nA,1,2,late\nB,3,4,\n", 2, ["id", "q1_in", "q1_out", "note"]),
    "merged cells": (
        "id,Q1,,Q2,\n,in,out,in,out\nA,1,2,3,4\nB,5,6,7,8\n",
        2,
        ["id", "q1_in", "q1_out", "q2_in", "q2_out"],
    ),
    # These have a header of one row.
    "a first record with only its key": (",a,b\nEast,,\nWest,1,2\n", None, ["column_1", "a", "b"]),
    "the same under a title": ("Account,123,\nitem,a,b\nbolt,,\nnut,1,2\n", None, ["item", "a", "b"]),
    "repeated names, under a title": ("Printed,today,\nid,qty,qty\nA,1,2\nB,3,4\n", None, ["id", "qty", "qty_2"]),
}


def drafted(space, name, content, **options):
    """The height and the fields that are drafted, and how many records land with no warning of the header."""
    workspace = Workspace.init(space.path / "drafted", space.write(name, content), **options)
    source, dataset = (
        yaml.safe_load((workspace.path / f"{kind}/f.yaml").read_text()) for kind in ("sources", "datasets")
    )
    (batch,) = workspace.ingest()["batches"]
    assert (batch["status"], [each for each in batch["warnings"] if each["code"] == "header_like_row"]) == (
        "completed",
        [],
    )
    return source.get("header_height"), [field["name"] for field in dataset["fields"]], workspace.sql("from f").height


@pytest.mark.parametrize("header", HEADERS)
def test_a_draft_joins_the_rows_of_a_header(space, header):
    content, height, fields = HEADERS[header]
    assert drafted(space, "f.csv", content) == (height, fields, 2)


def test_records_above_a_note_are_no_header(space):
    assert drafted(space, "f.csv", "id,qty,qty\nK1,1,2\nK2,3,4\nLater,,\nK3,5,6\n")[:2] == (
        None,
        ["id", "qty", "qty_2"],
    )


def test_a_sheet_has_each_heading_once(space):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C1", "sales")
        sheet.write("D1", "units")
        for number, cells in enumerate(list(csv.reader(SUMS.splitlines()))[1:], 1):
            sheet.write_row(number, 0, cells)
    assert drafted(space, "f.xlsx", buffer.getvalue()) == (3, NAMES, 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"header_row": 2}, (2, ["region", "sum", "mean", "sum_2"], 2)),
        ({"header_height": 3}, (3, NAMES, 2)),
        ({"header_row": 2, "header_height": 1}, (1, ["column_1", "sum", "mean", "sum_2"], 3)),
    ],
)
def test_a_draft_keeps_the_options_that_it_is_given(space, options, expected):
    assert drafted(space, "f.csv", SUMS, **options) == expected


def test_init_prints_the_lines_of_the_header(space):
    assert "Header: lines 1 to 3." in space.command("init", "--from", space.write("f.csv", SUMS))[1]


def test_a_load_warns_of_the_option_and_follows_it(space):
    space.table({"column_1": "string", "mean": "int"}, key=["column_1"])
    assert "`header_height: 3`" in str(space.load(SUMS)["warnings"])
    space.dataset("u", {"region": "string", "sales_mean": "int"}, key=["region"])
    space.source("u", header_height=3)
    assert space.counts("Sales\n" + SUMS, "g.csv") == {"read": 2, "created": 2}
    assert space.rows("select region, sales_mean from u order by 1") == [("East", 5), ("West", None)]
    # With a row fewer, the first record would be part of the header.
    assert "missing_column" in space.refusal(SUMS.replace("region,,,\n", ""), "h.csv")
