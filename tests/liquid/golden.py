"""Runs one golden-liquid case as plain text, row by row and compiled."""

from pathlib import Path

from rowcall.contracts.data.column import Cells
from rowcall.contracts.data.values import load_json
from rowcall.contracts.liquid.setting import Setting
from rowcall.contracts.liquid.template import Mode, Template

INVALID = object()


def cases(test_data):
    return load_json((Path(test_data) / "conformance/golden-liquid/golden_liquid.json").read_text())["tests"]


def expected(case):
    return [INVALID] if case.get("invalid") else case.get("results", [case.get("result")])


def run(case):
    """What python-liquid gives, and what the compiled path gives if it took the case whole."""
    variables = {name: Cells.of([value]) for name, value in case.get("data", {}).items()}
    try:
        template = Template(case["template"], Mode.PLAIN, partials=case.get("templates"))
        by_row = template.render_row_by_row(1, variables, Setting())
    except ExceptionGroup:
        return INVALID, None
    compiled = template.render(1, variables, Setting())
    return _outcome(by_row), None if compiled.row_by_row else _outcome(compiled)


def _outcome(rendered):
    return INVALID if rendered.failures.item() else rendered.values.text.item()
