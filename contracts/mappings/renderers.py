"""Renderers turn rows into JSON objects. There is one for each `type` of template that a mapping can have."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.structures import Arrays, Objects
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import ITEM, Outline, Path
from rowcall.contracts.liquid.message import MESSAGE, ROW, Message
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.liquid.template import Rendered, Template

Lines: TypeAlias = "Template | list[Lines] | dict[str, Lines]"


class Renderer(ABC):
    outline = Outline()
    """The structure of the output. Empty if it can be known only by running the template."""
    has_outline = True
    """Whether the outline is exact, so that what feeds one key can be told from what feeds another."""

    @abstractmethod
    def render(self, height: int, variables: Mapping[str, Column], setting: RenderOptions) -> Rendered: ...

    def templates(self) -> list[Template]:
        return []

    def reads(self) -> set[Path]:
        return {path for template in self.templates() for path in template.analysis.everything.reads}

    def reads_for(self, key: str) -> set[Path]:
        """The paths that one key of the output may be made from."""
        return set(self.outline.lineage_of(key).reads) if self.has_outline else self.reads()

    def outputs_for(self, key: str, *inner: str) -> set[tuple[str, int]]:
        """The `{{ }}` that write into one key and nowhere else, each as its template's label and its offset.

        `inner` are the keys that lead on from there, in nested objects.
        """
        members = self.outline.members(key)
        for name in inner:
            members = [member for outer in members for member in outer.members(name)]
        labels = {template.assignments: template.label for template in self.templates()}
        outputs = set()
        for assignments, body in (text for member in members for text in member.texts):
            steps = syntax.walk(assignments.body)
            captured = syntax.walk(tuple(step for step in steps if isinstance(step, syntax.Capture)))
            written = (step for step in syntax.walk(body) if isinstance(step, syntax.Output))
            outputs |= {
                (labels[assignments], step.site.offset) for step in written if step in steps and step not in captured
            }
        return outputs

    def requires(self) -> set[Path]:
        """The paths that a file's header must have."""
        return self.reads()


class Custom(Renderer):
    """`type: custom` or `system`: one Liquid template that writes the whole object."""

    def __init__(self, template: Template, required_columns: Sequence[str] | None = None) -> None:
        self.template, self.required_columns = template, required_columns
        self.outline, self.has_outline = template.analysis.outline, template.is_structured

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker parses the template again, and the outline must point into that copy."""
        return Custom, (self.template, self.required_columns)

    def render(self, height: int, variables: Mapping[str, Column], setting: RenderOptions) -> Rendered:
        return self.template.render(height, variables, setting)

    def templates(self) -> list[Template]:
        return [self.template]

    def requires(self) -> set[Path]:
        return self.reads() if self.required_columns is None else {(MESSAGE, name) for name in self.required_columns}


class Fields(Renderer):
    """`type: fields`: a line of Liquid for each field."""

    def __init__(self, lines: dict[str, Lines]) -> None:
        self.lines, self.outline = lines, Outline()
        _outline(lines, self.outline)

    def __reduce__(self) -> tuple[Any, ...]:
        """As for `Custom`."""
        return Fields, (self.lines,)

    def render(self, height: int, variables: Mapping[str, Column], setting: RenderOptions) -> Rendered:
        failures = repeat(None, height)

        def value(lines: Lines) -> Column:
            nonlocal failures
            if isinstance(lines, dict):
                return Objects.of(height, {key: value(line) for key, line in lines.items()})
            if isinstance(lines, list):
                return Arrays.of(height, [value(line) for line in lines])
            rendered = lines.render(height, variables, setting)
            if rendered.failures.null_count() < height:
                failures = failures.fill_null(rendered.failures)
            return rendered.values

        return Rendered(value(self.lines), failures)

    def templates(self) -> list[Template]:
        return list(_leaves(self.lines))


def _leaves(lines: Lines) -> Iterator[Template]:
    if isinstance(lines, Template):
        yield lines
    else:
        for line in lines.values() if isinstance(lines, dict) else lines:
            yield from _leaves(line)


def _outline(lines: Lines, place: Outline) -> None:
    for template in _leaves(lines):
        place.lineage |= template.analysis.everything
    if isinstance(lines, dict):
        place.objects.append({key: Outline() for key in lines})
        for key, line in lines.items():
            _outline(line, place.objects[-1][key])
    elif isinstance(lines, list):
        place.element = place.element or Outline()
        for line in lines:
            _outline(line, place.element)
    elif all(isinstance(step, syntax.Text) for step in lines.body):
        place.literals.append(lines.source)
    else:
        place.add_text(lines.assignments, lines.body, lines.analysis.everything)


class Identity(Renderer):
    """`type: identity`: copies columns to keys of the same name. With `for_each`, an element's keys win."""

    def __init__(self, keys: Sequence[str], required: Sequence[str], has_items: bool) -> None:
        self.keys, self.required, self.has_items = keys, required, has_items

    def render(self, height: int, variables: Mapping[str, Column], setting: RenderOptions) -> Rendered:
        message, item = variables[MESSAGE], variables.get(ITEM)
        assert isinstance(message, Message)
        columns = {key: message.columns.member(key) for key in self.keys}
        if item is not None:
            columns = {key: choose(item.has(key), item.member(key), column) for key, column in columns.items()}
        return Rendered(Objects.of(height, columns), repeat(None, height, pl.String))

    def reads(self) -> set[Path]:
        roots = [(MESSAGE, ROW), (ITEM,)] if self.has_items else [(MESSAGE, ROW)]
        return {(*root, key) for key in self.keys for root in roots}

    def requires(self) -> set[Path]:
        return set() if self.has_items else {(MESSAGE, ROW, key) for key in self.required}
