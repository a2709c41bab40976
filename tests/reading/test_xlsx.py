"""An xlsx cell is read as the value that the sheet shows."""

import io
import random
from datetime import date, datetime, time

import pytest
import xlsxwriter

from tests.support.number_formats import CODES, QUANTITIES
from tests.support.space import Space
from tests.support.workbooks import rewritten, values, xlsx

STRICT = [
    ("http://schemas.openxmlformats.org/spreadsheetml/2006/main", "http://purl.oclc.org/ooxml/spreadsheetml/main"),
    (
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
        "http://purl.oclc.org/ooxml/officeDocument/relationships",
    ),
]
MOMENTS = {
    **{(46082, built_in): "2026-03-01" for built_in in (14, 27, 31, 36, 50, 57, 58, 71, 81)},
    (0.4375, 32): "10:30:00",
    (46082, 22): "2026-03-01T00:00:00",
    (46082.4375, 31): "2026-03-01T10:30:00",
    (1.5, "[h]:mm"): "36:00:00",
    (61.25 / 86400, "[mm]:ss"): "00:01:01",
    (61.25 / 86400, "[mm]:ss.00"): "00:01:01.250",
    (1e9, "yyyy-mm-dd"): "error_cell",
}


@pytest.mark.parametrize("cases", [CODES, QUANTITIES, MOMENTS], ids=["codes", "quantities", "moments"])
def test_number_formats(space, cases):
    assert dict(zip(cases, values(space, xlsx(*cases), "a.xlsx"), strict=True)) == cases


def test_dates_counted_from_1904(space):
    assert values(space, xlsx((date(2026, 3, 1), 14), date_1904=True), "a.xlsx") == ["2026-03-01"]


@pytest.mark.parametrize("is_inline", [False, True])
def test_escapes_are_decoded_once(space, is_inline):
    stored = {
        "35_x0020_crates": "35 crates",
        "a_x000D__x000a_b": "a\r\nb",
        "_xD83D__xDE00_ caf_x00E9_": "😀 café",
        "_x005F_x0020_": "_x0020_",
        "box005F_1 _xD83D_ _x20_": "box005F_1 _xD83D_ _x20_",
    }
    content = xlsx(*(f"cell {index}" for index in range(len(stored))), constant_memory=is_inline)
    content = rewritten(content, *((f"cell {index}", text) for index, text in enumerate(stored)))
    assert values(space, content, "a.xlsx") == list(stored.values())


def test_formatted_text_is_whole_and_has_no_phonetic_guide(space):
    runs = '<r><t xml:space="preserve">東 </t></r><r><rPr><b/></rPr><t>京</t></r><rPh sb="0" eb="1"><t>トウ</t></rPh>'
    assert values(space, rewritten(xlsx("city"), ("<t>city</t>", runs)), "a.xlsx") == ["東 京"]


def test_a_strict_workbook(space):
    stored = {46082: "2026-03-01", 0.4375: "10:29:59.99999999999840", 46082.4375: "2026-03-01T10:29:59.99999979"}
    content = xlsx("text", (42, "000"), (date(2026, 3, 1), 14), (time(10, 30), 20), (datetime(2026, 3, 1, 10, 30), 22))
    dates = [(f"><v>{serial}</v>", f' t="d"><v>{text}</v>') for serial, text in stored.items()]
    expected = ["text", "042", "2026-03-01", "10:30:00", "2026-03-01T10:30:00"]
    assert values(space, rewritten(content, *STRICT, *dates), "a.xlsx") == expected


def test_what_other_programs_leave_out_or_spell_otherwise(space):
    content = rewritten(
        xlsx("a", "b", 7.5),
        (' r="2"', ""),
        (' r="A2"', ""),
        (' r="B2"', ""),
        ('<dimension ref="A1:B4"/>', '<dimension ref="A1"/>'),
        ('Target="worksheets/sheet1.xml"', 'Target="/xl/worksheets/Sheet1.xml"'),
        ("<v>7.5</v>", "<v>NaN</v>"),
    )
    assert values(space, content, "a.xlsx") == ["a", "b", "error_cell"]


def test_an_error_that_is_new_to_excel_is_still_an_error(space):
    assert values(space, rewritten(xlsx(7.5), ("><v>7.5</v>", ' t="e"><v>#TIMEOUT!</v>')), "a.xlsx") == ["error_cell"]


def test_merged_cells_belong_to_their_own_sheet(space):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        hidden, shown = book.add_worksheet(), book.add_worksheet()
        for sheet, merged in ((hidden, "B2:B4"), (shown, "B3:B4")):
            sheet.write_column(0, 0, ["id", 1, 2, 3, 4])
            sheet.write(0, 1, "v")
            sheet.merge_range(merged, "North")
        shown.activate()
        hidden.hide()
        book.add_chartsheet().set_chart(chart := book.add_chart({"type": "bar"}))
        chart.add_series({"values": "=Sheet2!$A$2:$A$4"})
    assert values(space, buffer.getvalue(), "a.xlsx") == [None, "North", "North", None]


@pytest.mark.parametrize(
    ("replacement", "cause"),
    [(('<row r="3"', '<row r="2"'), "out of order at row 2"), (("workbook.xml", "workbook.bin"), "xlsb")],
)
def test_a_workbook_that_cannot_be_read_is_refused_for_its_cause(space, replacement, cause):
    space.table({"id": "int", "v": "string"})
    assert cause in space.refusal(rewritten(xlsx("a", "b"), replacement), "a.xlsx")


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_sheet_reads_the_same_wherever_its_xml_stops_being_plain(tmp_path, monkeypatch, is_inline):
    monkeypatch.setattr("rowcall.connectors.readers.workbooks.xlsx_parts._FIRST_BYTES", 2_000)
    draw = random.Random(5)
    pieces = ["a", " ", "&", "<c ", "</row>", "_x0041_", "\r\n", "\x01", '"', "é", "😀", "</si>"]
    kinds = [
        lambda: "t" + "".join(draw.choices(pieces, k=4)),
        lambda: draw.randint(-(10**17), 10**17) // 10 ** draw.randint(0, 17),
        lambda: draw.uniform(-1, 1) * 10 ** draw.randint(-9, 9),
        lambda: draw.choice([*CODES, *QUANTITIES, *MOMENTS, True, False, "=1+1"]),
    ]
    plain = xlsx(*(draw.choice(kinds)() for _ in range(300)), constant_memory=is_inline)
    places = ["<sheetData>", '<row r="200"', *["<si>"] * (not is_inline)]
    books = [plain, *(rewritten(plain, (place, f"<!-- </row> -->{place}")) for place in places)]
    expected, *others = (values(Space(tmp_path / str(index)), book, "a.xlsx") for index, book in enumerate(books))
    assert len(expected) == 300
    assert others == [expected] * len(places)
