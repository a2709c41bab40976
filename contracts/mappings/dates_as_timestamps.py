"""Finds the calls of `parse_date` whose result, a date alone, is used where a time of day is wanted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.mappings.renderers import Renderer

_CLOCK_CODE = re.compile("%[-_0]?[HIklMSTRXrpPcs+]")


class DateAsTimestamp(NamedTuple):
    template: Template
    call: syntax.Call
    user: str
    """What uses the date, worded for a message that goes on with "midnight", such as "`date` would write"."""

    @property
    def formats(self) -> list[str]:
        """The literal formats that the template passes to `parse_date`. A format read from a cell is not included."""
        return _formats(self.template.assignments, self.call)


def dates_as_timestamps(templates: list[Template], record: Renderer | None, dataset: Dataset) -> list[DateAsTimestamp]:
    """Each `parse_date` that goes into a timestamp field, or into a `date` filter that prints a time of day."""
    by_assignments = {template.assignments: template for template in templates}
    uses: list[tuple[Assignments, syntax.Expression | syntax.Body, str]] = []
    for assignments in (template.assignments for template in templates):
        for call in (node for node in syntax.walk(assignments.body) if isinstance(node, syntax.Call)):
            if call.name == "date" and any(map(_CLOCK_CODE.search, _formats(assignments, call))):
                values = assignments.alternatives(call.arguments[0])
                uses += [(assignments, value, "`date` would write") for value in values]
    for field in dataset.fields:
        if record and field.type == "timestamp":
            uses += [(*value, f"`{field.name}` would get") for value in _values_of(record, field.name)]
    return [
        DateAsTimestamp(by_assignments[assignments], value, user)
        for assignments, value, user in uses
        if isinstance(value, syntax.Call) and value.name == "parse_date"
    ]


def _values_of(renderer: Renderer, key: str) -> list[tuple[Assignments, syntax.Expression | syntax.Body]]:
    if renderer.outline.objects:
        return [alternative for member in renderer.outline.members(key) for alternative in member.alternatives]
    # The structure is unknown, so take what is written straight after the key.
    follows_key = re.compile(rf'"{re.escape(key)}"\s*:\s*"?$').search
    return [
        (template.assignments, alternative)
        for template in renderer.templates()
        for before, step, after in _triples(template.assignments.body)
        if isinstance(before, syntax.Text) and follows_key(before.text) and re.match(r'\s*[",}]', after)
        for alternative in template.assignments.alternatives((step,))
    ]


def _triples(body: syntax.Body) -> Iterator[tuple[syntax.Step, syntax.Step, str]]:
    """Each output, with the step before it and the text after it, whatever blocks they are in."""
    steps = [node for node in syntax.walk(body) if isinstance(node, syntax.Text | syntax.Output)]
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        yield before, step, after.text if isinstance(after, syntax.Text) else ""


def _formats(assignments: Assignments, call: syntax.Call) -> list[str]:
    forms = (form for argument in call.arguments[1:2] for form in assignments.alternatives(argument))
    return [to_text(form.value) for form in forms if isinstance(form, syntax.Literal)]
