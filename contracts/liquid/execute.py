"""Runs a template's steps on all rows at once. A branch narrows the rows; a loop takes one pass for each index."""

from abc import ABC, abstractmethod

import numpy as np
import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.combining import assemble, choose, stacked
from rowcall.contracts.columns.series import counting, joined, placement, where
from rowcall.contracts.columns.structures import Arrays, Member, Objects, join_by_row
from rowcall.contracts.columns.values import TEXTS, Kind
from rowcall.contracts.liquid import conditions, evaluate, syntax
from rowcall.contracts.liquid.recording import bare_value
from rowcall.contracts.liquid.scope import Pass, Scope
from rowcall.contracts.liquid.syntax import LOOP_ENDED, PASS_ENDED, Body, Step

# A pass costs about as much as python-liquid takes for this many rows, so fewer rows than that go there.
_ROWS_WORTH_A_PASS = 16
_PASSES_ALWAYS_TAKEN = 64
_ENTRY, _COMMA = 1, 2


class Writer(ABC):
    """Runs the template steps that make one text, JSON object or JSON array, and collects what they write."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @abstractmethod
    def write(self, step: Step, scope: Scope) -> None: ...

    def run(self, body: Body) -> None:
        outer, self.scope.slots = self.scope.slots, counting(self.scope.height)
        self._steps(body, self.scope)
        self.scope.slots = outer

    def _steps(self, body: Body, scope: Scope) -> None:
        for step in body:
            match step:
                case syntax.Assign(name, value):
                    scope.assign(name, evaluate.evaluate(value, scope))
                case syntax.Capture(name, inside):
                    scope.assign(name, text_of(inside, scope))
                case syntax.Choice():
                    self._choice(step, scope)
                case syntax.For():
                    self._loop(step, scope)
                case syntax.RowByRow():
                    scope.defer()
                case syntax.Text(""):
                    pass
                case _:
                    self.write(step, scope)

    def _choice(self, choice: syntax.Choice, scope: Scope) -> None:
        places, parts = counting(scope.height), []
        for test, body in choice.arms:
            if places.is_empty():
                break
            if test == syntax.Literal(True):
                taken, places = places, places.clear()
            else:
                mask = evaluate.truth_of(test, scope.narrowed(places))
                taken, places = places.filter(mask), places.filter(~mask)
            if body and taken.len():
                parts.append((taken, scope.narrowed(taken)))
                self._steps(body, parts[-1][1])
        scope.absorb(parts)

    def _loop(self, loop: syntax.For, scope: Scope) -> None:
        over = evaluate.evaluate(loop.over, scope)
        if over.holds(Kind.OBJECT, *TEXTS):
            scope.defer(over.is_kind(Kind.OBJECT, *TEXTS) & ~conditions.is_empty(over))
        starts, sizes, items = over.elements()
        first, lengths = _loop_bounds(loop, scope, sizes)
        origins = starts + first + ((lengths - 1) if loop.is_reversed else 0)
        places = (lengths > 0).arg_true()
        running, finished, index, assigned = scope.narrowed(places), [], 0, set[str]()
        running.weight *= int(lengths.to_numpy().max(initial=1))
        while places.len():
            remaining = lengths.gather(places)
            running.passes = (*running.passes[: len(scope.passes)], Pass(index, remaining))
            step = -index if loop.is_reversed else index
            running.loop_variables[loop.name] = items.take(origins.gather(places) + step)
            running.variables.pop(PASS_ENDED, None)
            self._steps(loop.body, running)
            assigned |= running.assigned
            index += 1
            goes_on = remaining > index
            if LOOP_ENDED in running.variables:
                goes_on &= ~conditions.is_true(running.variables.pop(LOOP_ENDED))
            if assigned and not goes_on.all():
                finished.append((places.filter(~goes_on), running.narrowed((~goes_on).arg_true())))
            places, running = places.filter(goes_on), running.narrowed(goes_on.arg_true())
        scope.absorb(finished, assigned - {LOOP_ENDED, PASS_ENDED})
        if loop.otherwise and (empty := (lengths == 0).arg_true()).len():
            self._steps(loop.otherwise, inner := scope.narrowed(empty))
            scope.absorb([(empty, inner)])


def _loop_bounds(loop: syntax.For, scope: Scope, sizes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each row's first index and number of passes. Rows with very long loops are left to python-liquid."""

    def bound(expression: syntax.Expression) -> pl.Series:
        value = evaluate.evaluate(expression, scope)
        numbers = evaluate.whole_numbers(value)
        scope.defer(numbers.is_null() & ~value.is_kind(Kind.NIL))
        return numbers

    start = bound(loop.offset).fill_null(0) if loop.offset else sizes * 0
    stop = (start + bound(loop.limit)).fill_null(sizes) if loop.limit else sizes
    start = start.clip(lower_bound=0)
    lengths = (where(stop < sizes, stop, sizes) - start).clip(lower_bound=0)
    common = lengths.top_k(_ROWS_WORTH_A_PASS).sort().item(0) if lengths.len() >= _ROWS_WORTH_A_PASS else 0
    is_long = lengths > min(max(common, _PASSES_ALWAYS_TAKEN // scope.weight), limits.LOOP_PASSES // scope.weight)
    scope.defer(is_long)
    return start, lengths * ~is_long


class TextWriter(Writer):
    def __init__(self, scope: Scope, with_data: bool) -> None:
        super().__init__(scope)
        self.with_data = with_data
        self.parts: list[Column] = []
        self.partial: list[tuple[pl.Series, Column]] = []

    def write(self, step: Step, scope: Scope) -> None:
        piece: Column = Constant(step.text if isinstance(step, syntax.Text) else "", scope.height)
        if isinstance(step, syntax.Output) and self.with_data:
            piece = evaluate.printed(step, scope)
        if scope.height < self.scope.height:
            self.partial.append((scope.slots, piece))
        else:
            self.gather()
            self.parts.append(piece)

    def gather(self) -> None:
        height = self.scope.height
        if len(self.partial) > 8:
            slots, pieces = zip(*self.partial, strict=True)
            texts = pl.concat(piece.printed() for piece in pieces)
            self.parts.append(Cells(join_by_row(height, pl.concat(slots), texts)))
        else:
            self.parts += [piece.take(placement(height, slots)) for slots, piece in self.partial]
        self.partial = []


def _concatenated(scope: Scope, parts: list[Column]) -> Column:
    pieces = [(part.as_text or "") if isinstance(part, Constant) else part.printed() for part in parts]
    if all(isinstance(piece, str) for piece in pieces) and sum(map(len, pieces)) < 1_000:
        return Constant("".join(map(str, pieces)), scope.height)
    text = Cells(joined(pieces, scope.height))
    return evaluate.within_limits(scope, text) if len(pieces) > 1 else text


def text_of(body: Body, scope: Scope, with_data: bool = True) -> Column:
    writer = TextWriter(scope, with_data)
    writer.run(body)
    writer.gather()
    return evaluate.per_combination(scope, writer.parts, _concatenated)


class ContainerWriter(Writer):
    """Builds a JSON object, array or document. Rows with a wrong comma or repeated key are left to python-liquid."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.entries: list[tuple[str | None, pl.Series, Column]] = []
        self.last_written = np.zeros(scope.height, np.uint8)

    def write(self, step: Step, scope: Scope) -> None:
        slots = slice(None) if scope.height == self.scope.height else scope.slots.to_numpy()
        is_entry = isinstance(step, syntax.Entry)
        if (is_misplaced := (self.last_written[slots] == _ENTRY) == is_entry).any():
            scope.defer(pl.Series(is_misplaced))
        self.last_written[slots] = _ENTRY if is_entry else _COMMA
        if isinstance(step, syntax.Entry):
            self.entries.append((step.key, scope.slots, _value(step.value, scope)))

    def run(self, body: Body) -> None:
        super().run(body)
        self.scope.defer(pl.Series(self.last_written == _COMMA))

    def as_object(self) -> Column:
        height = self.scope.height
        members = [Member(str(key), value, rows if rows.len() < height else None) for key, rows, value in self.entries]
        objects = Objects(height, members)
        self.scope.deferred.append(self.scope.rows.gather(objects.repeated_rows()))
        return objects

    def as_array(self) -> Column:
        if not self.entries:
            return Arrays.of(self.scope.height, [])
        item_rows = pl.concat([slots for _, slots, _ in self.entries], rechunk=True)
        return Arrays.from_rows(self.scope.height, item_rows, stacked([value for _, _, value in self.entries]))


def document_of(body: Body, scope: Scope) -> Column:
    writer = ContainerWriter(scope)
    writer.run(body)
    slots = pl.concat([counting(0), *(slots for _, slots, _ in writer.entries)]).to_numpy()
    scope.defer(pl.Series(np.bincount(slots, minlength=scope.height) != 1))
    return assemble(scope.height, [(slots, value) for _, slots, value in writer.entries])


def _value(shape: syntax.JsonValue, scope: Scope) -> Column:
    match shape:
        case syntax.Literal(value):
            return Constant(value, scope.height)
        case syntax.Quoted(body):
            return evaluate.with_offsets(scope, text_of(body, scope))
        case syntax.Bare((syntax.Output() as output,)):
            return evaluate.per_combination(scope, [evaluate.printed(output, scope)], _bare)
        case syntax.Bare(body):
            return evaluate.per_combination(scope, [text_of(body, scope)], _bare)
        case _:
            writer = ContainerWriter(scope)
            writer.run(shape.body)
            return writer.as_object() if shape.is_object else writer.as_array()


def _bare(scope: Scope, written: list[Column]) -> Column:
    """Convert what a `{{ }}` wrote outside JSON quotes to JSON values. This is `bare_value` for a whole column."""
    column = evaluate.with_offsets(scope, *written)
    if isinstance(column, Constant):
        return Constant(bare_value(column.value), column.height)
    if not column.holds(Kind.STRING):
        return column
    text = column.printed()
    loose = Cells(where((text != "") & (text != "null"), text), Kind.LOOSE)
    if not column.holds(Kind.BOOL, Kind.NUMBER, Kind.JSON):
        return loose
    return choose(column.is_kind(Kind.STRING), loose, column)
