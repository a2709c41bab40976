"""Reads xlsx workbooks, in the Transitional or the Strict variant: finds their sheets, and gives each cell its text.

No library gives all that a cell needs: calamine leaves out its format and whether its formula has a result, and
openpyxl cannot open Strict files, find merged cells while streaming, or tell an escape from text that looks like one.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import IO, Any
from xml.etree.ElementTree import Element, parse

import polars as pl
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks.number_formats import BUILT_IN, NumberFormat
from rowcall.connectors.readers.workbooks.sheets import UNCALCULATED, Merge, Number, cell_text, error_text
from rowcall.connectors.readers.workbooks.xlsx_parts import shared_strings, stored_cells, unescaped

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)([0-9]+):[A-Z]+([0-9]+)["']""")
_SHORTEST_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9])$"
_EXACT_CHARACTERS = 15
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
                title = unescaped(sheet.attrib["name"])
                self.sheets[title], self._sheet_parts[title] = sheet.get("state", "visible") == "visible", part

        self._epoch = MAC_EPOCH if _is_set(workbook, "workbookPr", "date1904") else WINDOWS_EPOCH
        # Libraries that cannot calculate save 0 for each formula, and ask for a calculation on opening.
        self._awaits_calculation = _is_set(workbook, "calcPr", "fullCalcOnLoad")
        self._general = NumberFormat("General", self._epoch)
        self._formats = self._cell_formats(parts["styles"]) if "styles" in parts else {}
        self._strings = pl.Series(dtype=pl.String)
        if "sharedStrings" in parts:
            self._strings = shared_strings(partial(self._open, parts["sharedStrings"]), self._namespace)

    def cells(self, title: str) -> Iterator[pl.DataFrame]:
        return map(self._with_text, stored_cells(partial(self._open, self._sheet_parts[title]), self._namespace, title))

    def merges(self, title: str) -> set[Merge]:
        """Find a sheet's merged cells. They follow its rows, so a text search is far quicker than parsing."""
        merges, text = set(), b""
        with self._open(self._sheet_parts[title]) as sheet:
            while piece := sheet.read(2**22):
                text = text[-100:] + piece
                for letters, first, last in _MERGE.findall(text):
                    merges.add(Merge(int(first), int(last), column_index_from_string(letters.decode()) - 1))
        return merges

    def _with_text(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Gives each cell its text. Strings, and numbers that read as they are stored, need no work of their own."""
        kind, stored, is_formula = pl.col("kind"), pl.col("stored"), pl.col("is_formula")
        changing = [style for style, number_format in self._formats.items() if number_format.changes_numbers]
        is_number = (
            (kind == "n")
            & ~pl.col("style").is_in(changing)
            & ~(is_formula & self._awaits_calculation)
            & (stored.str.len_bytes() <= _EXACT_CHARACTERS)
            & stored.str.contains(_SHORTEST_NUMBER)
        )
        indexes = cells.select(pl.when(kind == "s", stored != "").then(stored).str.strip_chars().cast(pl.UInt32))
        text = pl.when(is_number | (kind == "str")).then(stored).otherwise(self._strings.gather(indexes.to_series()))
        cells = cells.with_columns(text=text, is_number=is_number)
        places = cells["text"].is_null().arg_true()
        others = self._converted(cells.select("kind", "style", "stored", "is_formula").gather(places))
        return cells.select(
            "line", "column", *(cells[filled.name].clone().scatter(places, filled) for filled in others)
        )

    def _converted(self, cells: pl.DataFrame) -> list[pl.Series]:
        """The `text` and `is_number` of cells, worked out once for each that is distinct."""
        distinct = cells.unique()
        texts = [self._cell_text(*cell) for cell in distinct.iter_rows()]
        is_number = pl.Series([isinstance(text, Number) for text in texts], dtype=pl.Boolean)
        known = distinct.with_columns(text=pl.Series(texts, dtype=pl.String), is_number=is_number)
        return cells.join(known, on=cells.columns, how="left", maintain_order="left")["text", "is_number"].get_columns()

    def _cell_text(self, kind: str, style: str, stored: str, is_formula: bool) -> str:
        if not stored:
            return UNCALCULATED if is_formula else ""
        number_format = self._formats.get(style, self._general)
        match kind:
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
        return stored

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


def _is_set(workbook: Element, name: str, flag: str) -> bool:
    return any(element.get(flag) in _TRUE for element in workbook.iterfind("{*}" + name))


def _iso_moment(text: str) -> Any:
    """Parse a Strict file's date or time, rounding noise such as 10:29:59.99999979 to milliseconds."""
    moment: Any = from_ISO8601(text)
    if not re.search(r"\.[0-9]{3}[5-9]", text):
        return moment
    if isinstance(moment, time):
        return (datetime.combine(date.min, moment) + _MILLISECOND).time()
    return moment + _MILLISECOND
