"""Runs one golden-liquid case as plain text, row by row and compiled."""

from pathlib import Path
from typing import NamedTuple

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.liquid.template import Mode, Template

INVALID = object()
# Changed by decimal arithmetic, or by `date` being one of the eleven custom filters.
DEPARTURES = [
    "blank and empty, blank coerces to zero",
    "blank and empty, empty coerces to zero",
    "filters, abs, not a string, int or float",
    "filters, abs, string not a number",
    "filters, abs, undefined left value",
    "filters, at least, argument string not a number",
    "filters, at least, left value not a number",
    "filters, at least, left value not a number negative argument",
    "filters, at least, undefined argument",
    "filters, at least, undefined left value",
    "filters, at most, left value not a number",
    "filters, at most, undefined argument",
    "filters, at most, undefined left value",
    "filters, ceil, not a string, int or float",
    "filters, ceil, string not a number",
    "filters, ceil, undefined left value",
    "filters, date, negative timestamp string",
    "filters, divided by, float division",
    "filters, divided by, left value is an empty string",
    "filters, divided by, not a string, int or float",
    "filters, divided by, string not a number",
    "filters, divided by, undefined argument",
    "filters, divided by, undefined left value",
    "filters, floor, not a string, int or float",
    "filters, floor, string not a number",
    "filters, floor, undefined left value",
    "filters, minus, arg string not a number",
    "filters, minus, not a string, int or float",
    "filters, minus, string not a number",
    "filters, minus, undefined argument",
    "filters, minus, undefined left value",
    "filters, modulo, not a string, int or float",
    "filters, modulo, string not a number",
    "filters, modulo, undefined argument",
    "filters, modulo, undefined left value",
    "filters, plus, arg string not a number",
    "filters, plus, not a string, int or float",
    "filters, plus, string not a number",
    "filters, plus, undefined argument",
    "filters, plus, undefined left value",
    "filters, round, undefined left value",
    "filters, times, undefined argument",
    "filters, times, undefined left value",
]
FAILURES = ["tags, case, unexpected when token, strict2", "tags, comment, incomplete tags are not parsed"]


class Result(NamedTuple):
    name: str
    passes: bool
    is_compiled: bool
    agrees: bool


def cases(test_data):
    return load_json((Path(test_data) / "conformance/golden-liquid/golden_liquid.json").read_text())["tests"]


def expected(case):
    return [INVALID] if case.get("invalid") else case.get("results", [case.get("result")])


def run(case):
    """What python-liquid gives, and what the compiled path gives if it took the case whole."""
    variables = {name: Cells.of([value]) for name, value in case.get("data", {}).items()}
    try:
        template = Template(case["template"], Mode.PLAIN, partials=case.get("templates"))
        by_row = template.render_row_by_row(1, variables, RenderOptions())
    except ExceptionGroup:
        return INVALID, None
    compiled = template.render(1, variables, RenderOptions())
    return _outcome(by_row), None if compiled.row_by_row else _outcome(compiled)


def _outcome(rendered):
    return INVALID if rendered.failures.item() else rendered.values.text.item()


def run_all(test_data):
    outcomes = ((case, *run(case)) for case in cases(test_data))
    return [
        Result(case["name"], by_row in expected(case), compiled is not None, compiled == by_row)
        for case, by_row, compiled in outcomes
    ]
