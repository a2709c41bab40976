"""Reads xlsx workbooks, in the Transitional or the Strict variant, by streaming each sheet's XML.

No library gives all that a cell needs: calamine leaves out its format and whether its formula has a result, and
openpyxl cannot open Strict files, find merged cells while streaming, or tell an escape from text that looks like one.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse, parse

from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks.number_formats import BUILT_IN, NumberFormat
from rowcall.connectors.readers.workbooks.sheets import UNCALCULATED, Merge, Row, cell_text, error_text

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)([0-9]+):[A-Z]+([0-9]+)["']""")
_ESCAPE = re.compile(r"_x((?i:d[89ab][0-9a-f]{2}))__x((?i:d[c-f][0-9a-f]{2}))_|_x((?i:(?!d[89a-f])[0-9a-f]{4}))_")
_TRUE = ("1", "true")
_MILLISECOND = timedelta(milliseconds=1)


class Xlsx:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        workbook_part, workbook = self._workbook()
        # Strict and Transitional differ in their namespaces.
        self._namespace = workbook.tag.removesuffix("workbook")
        links = self._links(workbook_part)
        parts = {kind: part for kind, part in links.values() if part in self._members}

        self.sheets: dict[str, bool] = {}
        self._sheet_parts: dict[str, str] = {}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            kind, part = links.get(link_id, ("", ""))
            if kind == "worksheet":
                title = _unescaped(sheet.attrib["name"])
                self.sheets[title], self._sheet_parts[title] = sheet.get("state", "visible") == "visible", part

        self._epoch = MAC_EPOCH if _is_set(workbook, "workbookPr", "date1904") else WINDOWS_EPOCH
        # Libraries that cannot calculate save 0 for each formula, and ask for a calculation on opening.
        self._awaits_calculation = _is_set(workbook, "calcPr", "fullCalcOnLoad")
        self._general = NumberFormat("General", self._epoch)
        self._formats = self._cell_formats(parts["styles"]) if "styles" in parts else {}
        strings = self._elements(parts["sharedStrings"], "si") if "sharedStrings" in parts else ()
        self._strings = [self._string(item) for item in strings]

    def rows(self, title: str) -> Iterator[Row]:
        number = 0
        for row in self._elements(self._sheet_parts[title], "row"):
            previous, number = number, int(float(row.get("r", number + 1)))
            if number <= previous:
                message = f"The rows of the sheet `{title}` are out of order at row {number}. Save the workbook again."
                raise refusal("file_unreadable", message)
            cells: list[str] = []
            column = 0
            for cell in row.findall(self._namespace + "c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                cells += [""] * (column - len(cells))
                cells[column - 1] = self._cell_text(cell)
            yield number, cells

    def merges(self, title: str) -> set[Merge]:
        """Find a sheet's merged cells. They follow its rows, so a text search is far quicker than parsing."""
        merges, text = set(), b""
        with self._open(self._sheet_parts[title]) as sheet:
            while piece := sheet.read(2**22):
                text = text[-100:] + piece
                for letters, first, last in _MERGE.findall(text):
                    merges.add(Merge(int(first), int(last), column_index_from_string(letters.decode()) - 1))
        return merges

    def _cell_text(self, cell: Element) -> str:
        kind, stored = cell.get("t", "n"), cell.findtext(self._namespace + "v")
        is_formula = cell.find(self._namespace + "f") is not None
        if kind == "inlineStr" and (item := cell.find(self._namespace + "is")) is not None:
            return self._string(item)
        if not stored:
            return UNCALCULATED if is_formula and kind != "str" else ""
        number_format = self._formats.get(cell.get("s") or "0", self._general)
        match kind:
            case "s":
                return self._strings[int(stored)]
            case "n":
                number = int(stored) if stored.lstrip("-").isdigit() else float(stored)
                if is_formula and number == 0 and self._awaits_calculation:
                    return UNCALCULATED
                return number_format.text(number_format.value(number))
            case "b":
                return cell_text(stored.strip() in _TRUE)
            case "d":
                return number_format.text(_iso_moment(stored))
            case "e":
                return error_text(stored)
        return _unescaped(stored)

    def _string(self, item: Element) -> str:
        """The text of a string item: plain, or its formatted runs joined, without any phonetic guide."""
        runs = (item, *item.findall(self._namespace + "r"))
        return "".join(_unescaped(run.findtext(self._namespace + "t", "")) for run in runs)

    def _cell_formats(self, part: str) -> dict[str, NumberFormat]:
        """Each cell style's number format, keyed by the style index in a cell's `s` attribute."""
        styles = self._root(part)
        custom = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = BUILT_IN | {int(entry.attrib["numFmtId"]): entry.get("formatCode", "") for entry in custom}
        formats = {number: NumberFormat(code, self._epoch) for number, code in codes.items()}
        used = (int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(index): formats.get(number, self._general) for index, number in enumerate(used)}

    def _workbook(self) -> tuple[str, Element]:
        for kind, part in self._links("").values():
            if kind == "officeDocument" and part.endswith(".xml"):
                root = self._root(part)
                if root.tag.endswith("}workbook"):
                    return part, root
        message = "Cannot read the file: it is an xlsb workbook or another Office document. Save it as .xlsx or CSV."
        raise refusal("file_unreadable", message)

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and name of each part (a file in the zip) that `part` links to, by link id. "" is the zip's root."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self._root(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", "").replace("\\", "/")))
            links[link.attrib["Id"]] = (posixpath.basename(link.attrib["Type"]), target.lstrip("/").lower())
        return links

    def _open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._members[part])

    def _root(self, part: str) -> Element:
        with self._open(part) as file:
            return parse(file).getroot()

    def _elements(self, part: str, name: str) -> Iterator[Element]:
        """Yield the part's elements of one name. Each is cleared after use, so that memory stays small."""
        tag = self._namespace + name
        with self._open(part) as file:
            for _, element in iterparse(file):
                if element.tag == tag:
                    yield element
                    element.clear()


def _is_set(workbook: Element, name: str, flag: str) -> bool:
    return any(element.get(flag) in _TRUE for element in workbook.iterfind("{*}" + name))


def _unescaped(text: str) -> str:
    """Decode the `_xHHHH_` escapes of xlsx, each of which is a UTF-16 code unit."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda escape: bytes.fromhex("".join(escape.groups(""))).decode("utf-16-be"), text)


def _iso_moment(text: str) -> Any:
    """Parse a Strict file's date or time, rounding noise such as 10:29:59.99999979 to milliseconds."""
    moment: Any = from_ISO8601(text)
    if not re.search(r"\.[0-9]{3}[5-9]", text):
        return moment
    if isinstance(moment, time):
        return (datetime.combine(date.min, moment) + _MILLISECOND).time()
    return moment + _MILLISECOND
