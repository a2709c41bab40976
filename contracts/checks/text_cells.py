"""Finds template conditions that treat a CSV or workbook cell as a number, boolean or nil, though cells are text."""

import re
from collections.abc import Iterator

from rowcall.contracts.columns.values import Kind, kind_of, to_text
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.liquid.filters import text
from rowcall.contracts.liquid.message import INJECTED, ROW, folded
from rowcall.contracts.liquid.operators import ORDERINGS, Keyword
from rowcall.contracts.liquid.syntax import Assign, Call, Choice, Comparison, Expression, Literal, Logic, Variable
from rowcall.contracts.mappings.mapping import Mapping

_is_table = re.compile(r"(?i).*\.(?:csv|tsv|xlsx?|ods)(?:\.(?:gz|gzip|zst|zstd|zip)|\*)?(?:\?.*)?").fullmatch
_KEEP_TEXT = text.FILTERS.keys() - {"split"}
_MOST_STEPS = 20


def reads_text(source: Source) -> bool:
    """Whether a source's definition shows that it reads CSV or workbooks. False if only the files could tell."""
    if source.format:
        return source.format in ("csv", "tsv", "xlsx", "xls", "ods")
    return any((source.delimiter, source.columns, source.header_row, source.sheet, *map(_is_table, source.path)))


def check_text_comparisons(source: Source, mapping: Mapping) -> Iterator[tuple[bool, Mistake]]:
    """Yield (is_sure, mistake) for each condition that cannot work on text cells. If not sure, it is a warning."""
    naming = mapping.naming(source)
    optional = {spelling for name in source.optional_columns for spelling in naming.spellings(name)}
    for template in mapping.templates if reads_text(source) else ():
        cells = _Cells(template.assignments, optional)
        for choice in (step for step in syntax.walk(template.assignments.body) if isinstance(step, Choice)):
            for is_sure, reason, remedy in cells.reasons(choice):
                message = f"{reason}, as the cells that `{source.id}` reads are text. {remedy}"
                yield is_sure, Mistake(template.place, "cell_is_text", message)


class _Cells:
    def __init__(self, assignments: Assignments, optional: set[str]) -> None:
        self.assignments, self.optional = assignments, optional

    def reasons(self, choice: Choice) -> Iterator[tuple[bool, str, str]]:
        tests = [part for test, _ in choice.arms for part in _parts(test)]
        for test in tests:
            subject, wanted = _sides(test) if isinstance(test, Comparison) else (test, None)
            if (column := self._column(subject)) is None:
                continue
            if isinstance(test, Comparison) and wanted and kind_of(wanted.value) in (Kind.NUMBER, Kind.BOOL):
                if test.sign in ORDERINGS or not self._is_also_text(column, tuple(tests), wanted):
                    yield from _mismatch(test, _spelled(column), wanted)
            elif self._tests_presence(test, wanted, column) and not self._is_also_text(column, choice, None):
                # A test that only guards the output of the same cell does little harm: it just writes a blank.
                written = (part.value for part in syntax.walk(choice.arms[0][1]) if isinstance(part, syntax.Output))
                is_guard = any(self._column(part) == column for part in syntax.walk(tuple(written)))
                has_else = any(arm for _, arm in choice.arms[1:])
                reason = f"`{_spelled(column)}` counts as true and not nil even when it is empty"
                yield has_else or not is_guard, reason, 'Compare it with `blank`, or with text such as "Y".'

    def _tests_presence(self, test: Expression, wanted: Literal | None, column: str) -> bool:
        is_plain = not isinstance(test, Comparison) or (wanted == Literal(None) and test.sign in ("==", "!="))
        return is_plain and folded(column) not in self.optional

    def _is_also_text(self, column: str, within: object, wanted: Literal | None) -> bool:
        """Whether the template allows for text too, as in `msg.a == true or msg.a == "true"`."""
        pairs = (_sides(part) for part in syntax.walk(within) if isinstance(part, Comparison))
        others = [other.value for subject, other in pairs if other and self._column(subject) == column]
        texts = [to_text(other).lower() for other in others if isinstance(other, str | Keyword)]
        return bool(texts) if wanted is None else to_text(wanted.value) in texts

    def _column(self, value: object, steps: int = 0) -> str | None:
        """The column that a value is certain to be the text of, following assignments and text filters; else None."""
        if isinstance(value, Call) and value.name in _KEEP_TEXT:
            return self._column(value.arguments[0], steps)
        if not isinstance(value, Variable) or steps > _MOST_STEPS:
            return None
        match self.assignments.place(value):
            case (str(name),) if name not in (ROW, *INJECTED):
                return name
            case (first, str(name)) if first == ROW:
                return name
        match self.assignments.setters(value):
            case [Assign(_, assigned)] if not value.path:
                return self._column(assigned, steps + 1)
        return None


def _parts(test: Expression) -> list[Expression]:
    return [*_parts(test.left), *_parts(test.right)] if isinstance(test, Logic) else [test]


def _sides(test: Comparison) -> tuple[Expression, Literal | None]:
    if isinstance(test.left, Literal):
        return test.right, test.left
    return test.left, test.right if isinstance(test.right, Literal) else None


def _spelled(column: str) -> str:
    return f"msg.{column}" if column.isidentifier() else f'msg["{column}"]'


def _mismatch(test: Comparison, cell: str, wanted: Literal) -> Iterator[tuple[bool, str, str]]:
    if test.sign == "contains":
        return
    value = to_text(wanted.value)
    outcome = "rejects every row" if test.sign in ORDERINGS else "is always " + str(test.sign == "!=").lower()
    remedy = (
        f'Compare it with the text that the file has, such as "{value}".'
        if isinstance(wanted.value, bool)
        else f"Make it a number first: `{{% assign n = {cell} | plus: 0 %}}`."
    )
    left, right = (value, cell) if isinstance(test.left, Literal) else (cell, value)
    yield True, f"`{left} {test.sign} {right}` (line {test.site.line}) {outcome}", remedy
