"""Small workbooks, built for a test."""

import io
import zipfile

import xlsxwriter
import xlwt


def xlsx(*cells, **options):
    """The columns `id` and `v`, with a row for each value, or pair of a value and its number format."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "v"])
        for row, cell in enumerate(cells, 1):
            value, code = cell if isinstance(cell, tuple) else (cell, 0)
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, book.add_format({"num_format": code}))
    return buffer.getvalue()


def rewritten(content, *replacements):
    """The zip file, with each pair of old and new text replaced in the members and in their names."""
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        texts = [text for name in source.namelist() for text in (name, source.read(name).decode())]
    for old, new in replacements:
        assert any(old in text for text in texts), old
        texts = [text.replace(old, new) for text in texts]
    return zipped(dict(zip(texts[::2], texts[1::2], strict=True)))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def xls(fill):
    """`fill` is given the workbook, and its sheet with the columns `id` and `v`."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    sheet.write(0, 0, "id")
    sheet.write(0, 1, "v")
    fill(book, sheet)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def ods_cell(shown, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}>{shown and f'<text:p>{shown}</text:p>'}</table:table-cell>"


def ods_sheet(*cells, name="Data", style="shown", before=""):
    """The columns `id` and `v`, with a row for each cell's XML. Each row starts with `before`."""
    rows = [ods_cell("id") + ods_cell("v"), *(ods_cell(str(row)) + cell for row, cell in enumerate(cells, 1))]
    body = "".join(f"<table:table-row>{before}{row}</table:table-row>" for row in rows)
    return f'<table:table table:name="{name}" table:style-name="{style}">{body}</table:table>'


def ods(*sheets, manifest="", kind="spreadsheet"):
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text", "style"))
    content = f"""<office:document-content {namespaces}
        xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0">
      <office:automatic-styles><style:style style:name="hidden" style:family="table">
        <style:table-properties table:display="false"/>
      </style:style></office:automatic-styles>
      <office:body><office:{kind}>{"".join(sheets)}</office:{kind}></office:body>
    </office:document-content>"""
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": f'<manifest:manifest xmlns:manifest="{urn}:manifest:1.0">{manifest}</manifest:manifest>',
            "content.xml": content,
        }
    )


def values(space, content, name):
    """Loads a workbook, and gives for each row the text under `v`, or the code of its rejection."""
    space.table({"id": "int", "v": "string"})
    space.counts(content, name)
    lines = dict(space.rows("select _line, v from t_history")) | dict(space.rejected())
    return [lines[line] for line in sorted(lines)]
