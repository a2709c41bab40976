"""A small table of fees as a workbook, and files as a zip archive."""

import datetime
import io
import zipfile

import xlsxwriter

FIELDS = {"id": "string", "name": "string", "day": "date", "fee": {"type": "decimal", "precision": 8, "scale": 2}}


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(*titles, top=0):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Read me").write(0, 0, "Exported nightly")
        for sheet in map(book.add_worksheet, titles):
            sheet.write(0, 0, "Fees")
            sheet.write_row(top, 0, list(FIELDS))
            sheet.write_row(top + 1, 0, ["007", 'Zoë, "Z"', datetime.date(2026, 3, 1), 12.4 + 0.1 + 2e-15])
            sheet.write(top + 3, 0, 8, book.add_format({"num_format": "000"}))
            sheet.write_row(top + 3, 1, ["Müller", datetime.datetime(2026, 3, 14)])
    return buffer.getvalue()
