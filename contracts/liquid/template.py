"""A parsed template, and running it on a column of rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from typing import Any

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import assemble
from rowcall.contracts.columns.series import counting, is_blank, placement, repeat
from rowcall.contracts.columns.structures import from_python
from rowcall.contracts.liquid import engine, execute, json_structure, syntax, unknowns
from rowcall.contracts.liquid.analysis import Analysis
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.liquid.convert import Converter
from rowcall.contracts.liquid.evaluate import with_offsets
from rowcall.contracts.liquid.filters import FILTERS
from rowcall.contracts.liquid.filters.clock import value_with_offsets
from rowcall.contracts.liquid.filters.spec import Filter
from rowcall.contracts.liquid.fragments import TemplateText
from rowcall.contracts.liquid.inlining import Inliner
from rowcall.contracts.liquid.options import RenderError, RenderOptions, TemplateError
from rowcall.contracts.liquid.recording import JsonAssembler
from rowcall.contracts.liquid.scope import Scope
from rowcall.contracts.parsing import Origin


class Mode(Enum):
    """How the text that a template renders is interpreted."""

    PLAIN = "plain text"
    VALUE = "the text of one value"
    JSON = "a JSON document"


@dataclass(frozen=True)
class Rendered:
    """A template's result for each row."""

    values: Column
    failures: pl.Series
    """Each row's error message, or null if the row was rendered."""
    row_by_row: int = 0
    """How many rows python-liquid rendered."""


class Template:
    """One Liquid template, parsed and compiled, which renders many rows at once."""

    def __init__(self, source: str, mode: Mode, label: str = "", partials: Mapping[str, str] | None = None) -> None:
        """Parse and compile the source. Raises an ExceptionGroup of every TemplateError in it."""
        self.source, self.mode, self.label = source, mode, label
        self.body: syntax.Body = ()
        self.obstacles: list[str] = []
        """The constructs that make every row go through python-liquid."""
        self._parsed: Any = None
        self._defers_offsets = False
        self._operands: Mapping[tuple[int, int], Origin] = {}
        self._outputs: list[engine.Printed] = []
        try:
            self._parsed = engine.Engine(partials or {}, self._convert).from_string(source)
        except TemplateError as error:
            raise ExceptionGroup("the template does not parse", [error]) from None
        calls = (node for node in syntax.walk(self.body) if isinstance(node, syntax.Call))
        self._defers_offsets = any(call.name == "tz_offset" and len(call.arguments) == 1 for call in calls)
        self.assignments = Assignments(self.body)
        self.analysis = Analysis(self.body, self.assignments)
        self._operands = self.analysis.operands
        self.is_structured = False
        """Whether the template's JSON structure was found, so that `body` has `Entry` and `Comma` steps, not text."""
        if mode is Mode.JSON:
            self._find_structure(Inliner(self.assignments))
        self.writes_values = any(isinstance(node, syntax.Output | syntax.RowByRow) for node in syntax.walk(self.body))

    @property
    def place(self) -> tuple[str, ...]:
        """The top-level key of the mapping definition that holds this template, as a path of one item."""
        return tuple(self.label.split("/")[:1])

    @property
    def hidden_variables(self) -> frozenset[str]:
        """The variables that `render` must be given for its filters: `OCCURRED_AT`, `SEED`, both or neither."""
        return frozenset(used.hidden_variable for used in self._filters() if used.hidden_variable)

    def _filters(self) -> list[Filter]:
        return [FILTERS[name] for name in self.analysis.everything.filters & FILTERS.keys()]

    def _find_structure(self, inliner: Inliner) -> None:
        for printed in self._outputs:
            printed.holds = inliner.holds(printed.output)
        try:
            self.body, self.is_structured = json_structure.structured(inliner), True
            self.analysis = Analysis(self.body, self.assignments)
        except json_structure.DynamicStructureError as error:
            self.obstacles = self.obstacles or [str(error)]
            with suppress(json_structure.DynamicStructureError):
                approximate = json_structure.structured(inliner, is_approximate=True)
                self.analysis.outline = Analysis(approximate, self.assignments).outline

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the source, which a worker on another machine parses once."""
        return _parsed_once, (self.source, self.mode, self.label)

    def _convert(self, source: str, nodes: list[Any]) -> None:
        converter = Converter(source, self._completed(RenderOptions()))
        body = converter.body(nodes)
        if converter.errors:
            raise ExceptionGroup("the template misuses filters", converter.errors)
        if self._parsed is None:
            self.body, self.obstacles, self._outputs = body, converter.obstacles, converter.outputs

    def render(
        self, height: int, variables: Mapping[str, Column], options: RenderOptions, with_data: bool = True
    ) -> Rendered:
        """Render `height` rows. Without `with_data`, plain text leaves out the row's values, and is safe to log."""
        if self.obstacles or not height:
            return self.render_row_by_row(height, variables, options, with_data)
        scope = Scope.whole(height, variables, self._completed(options))
        if self.mode is Mode.JSON:
            values = execute.document_of(self.body, scope)
        else:
            values = with_offsets(scope, execute.text_of(self.body, scope, with_data))
        failures = scope.failures[::-1]
        deferred = pl.concat([counting(0), *scope.deferred]).unique().sort()
        if deferred.len():
            deferred_variables = {name: column.take(deferred) for name, column in variables.items()}
            by_row = self.render_row_by_row(deferred.len(), deferred_variables, options, with_data)
            values = assemble(height, [(counting(height), values), (deferred, by_row.values)])
            failures.append((deferred, by_row.failures))
        if not failures:
            return Rendered(values, repeat(None, height))
        rows, messages = (pl.concat(parts) for parts in zip(*failures, strict=True))
        return Rendered(values, messages.gather(placement(height, rows)), deferred.len())

    def is_sure_to_write(self, height: int, variables: Mapping[str, Column], options: RenderOptions) -> pl.Series:
        """Whether each row gets text whatever its unknown values are. `variables` marks those; see `unknowns.twin`."""
        scope = Scope.whole(height, variables, self._completed(options))
        text = execute.text_of(unknowns.certain(self.body), scope).text
        unsure = pl.concat([counting(0), *scope.deferred, *(rows for rows, _ in scope.failures)])
        return ~is_blank(text) & placement(height, unsure).is_null()

    def render_row_by_row(
        self, height: int, variables: Mapping[str, Column], options: RenderOptions, with_data: bool = True
    ) -> Rendered:
        """Like `render`, but with python-liquid for every row. Slow, and able to run any template."""
        if not height:
            return Rendered(nil(0), repeat(None, 0))
        options = self._completed(options)
        columns = {name: column.to_python() for name, column in variables.items()}
        values, failures = list[object](), list[str | None]()
        for row in range(height):
            try:
                pieces = engine.render(self._parsed, {name: column[row] for name, column in columns.items()}, options)
                values.append(self._finished(pieces, options, with_data))
                failures.append(None)
            except RenderError as error:
                values.append(None)
                failures.append(str(error))
        column = from_python(values) if self.mode is Mode.JSON else Cells.of(values)
        return Rendered(column, pl.Series(failures, dtype=pl.String), height)

    def _finished(self, pieces: list[str], options: RenderOptions, with_data: bool) -> object:
        if self.mode is Mode.JSON:
            return JsonAssembler(options).read(pieces)
        text = "".join(piece for piece in pieces if with_data or isinstance(piece, TemplateText))
        return value_with_offsets(options, text)

    def _completed(self, options: RenderOptions) -> RenderOptions:
        return replace(
            options,
            writes_data=self.mode is not Mode.PLAIN,
            writes_json=self.mode is Mode.JSON,
            label=self.label,
            defers_offsets=self._defers_offsets,
            operands=self._operands,
        )


@lru_cache(maxsize=1024)
def _parsed_once(source: str, mode: Mode, label: str) -> Template:
    return Template(source, mode, label)
