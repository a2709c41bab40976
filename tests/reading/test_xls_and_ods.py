"""xls and ods workbooks are read with the care that xlsx ones are."""

import struct
from datetime import date, datetime, time

import pytest
import xlwt

from tests.support.workbooks import ods, ods_cell, ods_sheet, values, xls

XLS_CELLS = {
    ("Zoë 007", "General"): "Zoë 007",
    (0.1 + 0.2, "0.00"): "0.3",
    (1234567890123456, "0"): "1234567890123456",
    (True, "General"): "true",
    (date(2026, 3, 1), "D-MMM-YY"): "2026-03-01",
    (datetime(2026, 3, 1, 10, 30), "yyyy-mm-dd hh:mm"): "2026-03-01T10:30:00",
    (time(10, 30), "h:mm"): "10:30:00",
    (1.5, "[h]:mm:ss"): "36:00:00",
}


def typed(shown, kind, value):
    name = "value" if kind in ("float", "percentage", "currency") else f"{kind}-value"
    return ods_cell(shown, f'office:value-type="{kind}" office:{name}="{value}"')


def error(shown):
    return ods_cell(shown, 'office:value-type="string" office:string-value="" calcext:value-type="error"')


ODS_CELLS = {
    ods_cell('a<text:s text:c="2"/><text:span>b</text:span></text:p><text:p>c'): "a  b\nc",
    ods_cell("a<text:tab/>b<text:line-break/>c &amp; d"): "a\tb\nc & d",
    ods_cell("kept").replace(
        "<text:p>", "<office:annotation><text:p>note</text:p></office:annotation><text:p>"
    ): "kept",
    typed("1,234.50", "float", 1234.5): "1234.5",
    typed("0.00", "float", 0): "0",
    typed("05.00", "float", 5): "5",
    typed("-5", "float", -5): "-5",
    typed("12.5%", "percentage", 0.125): "0.125",
    typed("$12.50", "currency", 12.5): "12.5",
    typed("01234", "float", 1234): "01234",
    typed("91234-5678", "float", 912345678): "91234-5678",
    typed("TRUE", "boolean", "true"): "true",
    typed("1 Mar", "date", "2026-03-01"): "2026-03-01",
    typed("1 Mar", "date", "2026-03-01T10:30:00"): "2026-03-01T10:30:00",
    typed("10:30", "time", "PT10H30M00S"): "10:30:00",
    typed("36:00", "time", "PT36H00M00S"): "36:00:00",
    typed("-6:00", "time", "-PT06H00M00.5S"): "-06:00:00.500",
    error("#DIV/0!"): "error_cell",
    error("Err:502"): "error_cell",
    ods_cell("2", 'table:formula="of:=1+1" office:value-type="float" office:value="2"'): "2",
    '<table:table-cell table:formula="of:=&quot;&quot;"><text:p/></table:table-cell>': None,
    ods_cell("", 'table:formula="of:=1+1"'): "uncalculated_formula",
}


@pytest.mark.parametrize("dates_1904", [False, True])
def test_xls_values(space, dates_1904):
    def fill(book, sheet):
        book.dates_1904 = dates_1904
        for row, (value, code) in enumerate(XLS_CELLS, 1):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, xlwt.easyxf(num_format_str=code))

    assert dict(zip(XLS_CELLS, values(space, xls(fill), "a.xls"), strict=True)) == XLS_CELLS


def test_xls_errors_merged_cells_and_hidden_sheets(space):
    def fill(book, sheet):
        hidden = book.add_sheet("Old")
        hidden.visibility = 1
        for column, name in enumerate(["id", "v"]):
            hidden.write(0, column, name)
        for row in range(1, 5):
            sheet.write(row, 0, row)
        sheet.write_merge(1, 2, 1, 1, "North")
        sheet.row(4).set_cell_error(1, "#DIV/0!")

    assert values(space, xls(fill), "a.xls") == ["North", "North", None, "error_cell"]


EMPTY_TEXT = b"\3\0\0\0\0\0\xff\xff\0\0"
"""The result and the flags that xlwt saves for each formula."""
UNCALCULATED = ["uncalculated_formula"] * 2


def saved(number, flags):
    return struct.pack("<dH", number, flags)


@pytest.mark.parametrize(
    ("results", "engine", "expected"),
    [
        pytest.param([EMPTY_TEXT] * 2, None, UNCALCULATED, id="as xlwt saves"),
        pytest.param([saved(0, 2)] * 2, None, UNCALCULATED, id="as Apache POI saves"),
        pytest.param([saved(0, 2)] * 2, 0, UNCALCULATED, id="with a request to calculate all"),
        pytest.param([saved(0, 2), saved(7, 2)], None, ["0", "7"], id="calculated by a library"),
        pytest.param([saved(0, 0), EMPTY_TEXT], None, ["0", None], id="calculated by Excel 97"),
        pytest.param([saved(0, 2), EMPTY_TEXT], 101716, ["0", None], id="calculated by LibreOffice"),
    ],
)
def test_xls_formulas_with_no_saved_result_are_rejected(space, results, engine, expected):
    def fill(book, sheet):
        book.add_sheet("Empty")
        for row, value in enumerate([xlwt.Formula("A2-1"), xlwt.Formula("A3-1"), "plain"], 1):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value)

    first, *others = xls(fill).split(EMPTY_TEXT)
    content = first + b"".join(result + rest for result, rest in zip(results, others, strict=True))
    if engine is not None:
        # RecalcId takes the place of two records of the same length in all, which say that nothing is protected.
        unprotected = struct.pack("<6H", 0x1AF, 2, 0, 0x1BC, 2, 0)
        assert unprotected in content
        content = content.replace(unprotected, struct.pack("<4HI", 0x1C1, 8, 0x1C1, 0, engine))
    assert values(space, content, "a.xls") == [*expected, "plain"]


def test_ods_values(space):
    assert dict(zip(ODS_CELLS, values(space, ods(ods_sheet(*ODS_CELLS)), "a.ods"), strict=True)) == ODS_CELLS


def test_ods_merged_and_repeated_cells_in_a_table_away_from_the_corner(space):
    merged = ods_cell("North", 'office:value-type="string" table:number-rows-spanned="2"')
    cells = [merged, "<table:covered-table-cell/>", "", typed("007", "float", 7)]
    margin = '<table:table-cell table:number-columns-repeated="3"/>'
    empty_rows = f'<table:table-row table:number-rows-repeated="{{}}">{margin}</table:table-row>'
    sheet = ods_sheet(*cells, before=margin).replace("<table:table-row>", empty_rows.format(4) + "<table:table-row>", 1)
    sheet = sheet.replace("</table:table>", empty_rows.format(1_000_000) + "</table:table>")
    content = ods(ods_sheet(ods_cell("old"), name="Old", style="hidden"), sheet)
    assert values(space, content, "a.ods") == ["North", "North", None, "007"]
    assert space.column("select _line from t_history order by 1") == [6, 7, 8, 9]


def renamed_stream(name):
    """The container of an xls file, with another kind of content in it."""
    old, new = (f"{text}\0".encode("utf-16-le") for text in ("Workbook", name))
    return xls(lambda *_: None).replace(
        old.ljust(64, b"\0") + bytes([len(old)]), new.ljust(64, b"\0") + bytes([len(new)])
    )


def repeated(cell, rows, columns):
    cell = cell.replace("<table:table-cell ", f'<table:table-cell table:number-columns-repeated="{columns}" ')
    row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
    return ods(ods_sheet().replace("</table:table>", row + "</table:table>"))


REFUSED = {
    # The record that follows the start of the workbook becomes FILEPASS.
    "protected.xls": (xls(lambda *_: None).replace(b"\xe1\0\2\0\xb0\4", b"\x2f\0\2\0\1\0"), "password"),
    "protected.xlsx": (renamed_stream("EncryptedPackage"), "password"),
    "protected.ods": (ods(ods_sheet(), manifest="<manifest:encryption-data/>"), "password"),
    "letter.xls": (renamed_stream("WordDocument"), "no workbook"),
    "letter.ods": (ods(ods_sheet(), kind="text"), "no workbook"),
    "cut.xls": (xls(lambda *_: None)[:1500], "cut short"),
    "many cells.ods": (repeated(typed("01", "float", 1), 1_000_000, 16_000), "file_too_large"),
    "much text.ods": (repeated(ods_cell("x" * 30_000), 100_000, 2), "file_too_large"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_workbook_that_cannot_be_read_is_refused_for_its_cause(space, name):
    content, cause = REFUSED[name]
    space.table({"id": "int", "v": "string"})
    assert cause in space.refusal(content, name)
