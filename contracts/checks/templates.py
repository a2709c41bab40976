"""Finds the mistakes in a mapping's templates without running them. They fail `check`, but do not stop a load."""

from collections.abc import Iterator

from rowcall.contracts.checks import commas
from rowcall.contracts.checks.identifiers import check_identifiers, unequal_countries, unmet_identifiers
from rowcall.contracts.checks.lookups import unknown_names
from rowcall.contracts.checks.text_cells import check_text_comparisons
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.builtin import IDENTIFIERS, output_keys
from rowcall.contracts.definitions.dataset import RESERVED_COLUMNS
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import LOOKUP, Outline
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.liquid.template import Mode
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.types import conversion

_RECORD = ("template_config",)


def check_templates(mapping: Mapping) -> Mistakes:
    if mapping.transform:
        yield from _check_keys(mapping, mapping.transform.outline)
        yield from _check_enum_values(mapping, mapping.transform.outline)
        yield from _unwritten_fields(mapping, mapping.transform.outline)
    yield from check_identifiers(mapping)
    yield from _check_json(mapping, are_sure=True)
    for template in mapping.templates:
        analysis = template.analysis
        # With lookups, these mistakes have stopped the mapping from loading.
        yield from unknown_names(template, mapping.lookups)
        unknown = analysis.unknown | (
            {LOOKUP} if (LOOKUP,) in analysis.everything.reads and not mapping.lookups else set()
        )
        for name in sorted(unknown | (analysis.of_element if mapping.declared.for_each is None else set())):
            why = "is set only with `for_each`" if name in analysis.of_element else "is never set"
            message = f"`{name}` {why}, so it is always blank. The row's columns are under `msg`, as in `msg.{name}`."
            yield Mistake(template.place, "unknown_variable", message)


def template_warnings(mapping: Mapping) -> Mistakes:
    """Warn of templates that work, but are slow or probably do not do what was meant."""
    for template in mapping.templates:
        for obstacle in template.obstacles:
            message = f"This template runs row by row, many times slower, because of {obstacle}."
            yield Mistake(template.place, "row_by_row", message)
    yield from _check_json(mapping, are_sure=False)
    steps = syntax.walk(mapping.filter.body if mapping.filter else ())
    if any(isinstance(step, syntax.Text) and step.text.strip().lower() in ("true", "false") for step in steps):
        message = "Rows for which this writes `true` or `false` are skipped."
        yield Mistake(("filter_template",), "filter_writes_boolean", message)
    if mapping.transform is None and not (mapping.writes_entities and mapping.mdm_input):
        yield Mistake(_RECORD, "mapping_disabled", "The template's type is null, so every row is filtered.")


def check_against_sources(pairs: list[tuple[Source, Mapping]]) -> Iterator[tuple[Mapping, bool, Mistake]]:
    """Yield (mapping, is_sure, mistake) where a mapping does not suit its source or the other mappings."""
    yield from unmet_identifiers(pairs)
    yield from unequal_countries(pairs)
    for source, mapping in pairs:
        yield from ((mapping, *judged) for judged in dict.fromkeys(check_text_comparisons(source, mapping)))


def _check_json(mapping: Mapping, are_sure: bool) -> Mistakes:
    for template in (template for template in mapping.templates if template.mode is Mode.JSON):
        for mistake in commas.mistakes(template):
            if mistake.is_sure == are_sure:
                yield Mistake(template.place, "invalid_json", f"{mistake.reason[0].upper()}{mistake.reason[1:]}.")
        outline = template.analysis.outline
        if are_sure and (outline.element or outline.literals):
            advice = "For a record from each item of an array, use `for_each`."
            yield Mistake(template.place, "not_an_object", f"The template must write one JSON object. {advice}")


def _unwritten_fields(mapping: Mapping, outline: Outline) -> Mistakes:
    dataset, written = mapping.dataset, set(outline.keys())
    for party in dataset.party_fields:
        # Either gives the other.
        if party.identified_by and any(
            IDENTIFIERS in member.keys() or member.computed for member in outline.members(party.name)
        ):
            written.update(party.identified_by)
        elif party.identified_by:
            written.add(party.name)
    for field in dataset.fields if outline.objects and not outline.computed else ():
        is_key = field in dataset.key_fields
        # A mapping with a `record_type` may write only deletions, which need no more than the key.
        is_needed = is_key or (field.required and mapping.record_type is None)
        if is_needed and field.default is None and field.name in set(output_keys(dataset)) - written:
            message = f"`{field.name}` is {'part of the key' if is_key else 'required'} but never written. Write it."
            yield Mistake(_RECORD, "required", message)


def _check_keys(mapping: Mapping, outline: Outline) -> Mistakes:
    dataset, allowed = mapping.dataset, output_keys(mapping.dataset)
    for key in outline.keys():
        if key in allowed:
            continue
        if key in RESERVED_COLUMNS:
            message = f"`{key}` is a reserved column that Rowcall fills in; do not write it."
            yield Mistake(_RECORD, "reserved_column", message)
        elif successor := next((field for field in dataset.fields if field.renamed_from == key), None):
            yield Mistake(_RECORD, "undeclared_key", f"`{key}` was renamed to `{successor.name}`; write that instead.")
        elif key != IDENTIFIERS or not mapping.writes_entities:
            yield Mistake(_RECORD, "undeclared_key", f"{dataset.id} has no field `{key}`. {suggestion(key, allowed)}")


def _check_enum_values(mapping: Mapping, outline: Outline) -> Mistakes:
    for field in (field for field in mapping.dataset.fields if field.type == "enum"):
        for literal in (literal for member in outline.members(field.name) for literal in _literals(member)):
            text = to_text(literal)
            if text.strip() and conversion.literal(literal, field).values.item() is None:
                message = f"`{field.name}` has no value `{text}`. {suggestion(text, field.values or [])}"
                yield Mistake(_RECORD, "not_in_enum", message)


def _literals(place: Outline) -> Iterator[object]:
    yield from place.literals
    for assignments, written in place.alternatives:
        if isinstance(written, syntax.Literal) and written.value != "null" and not _is_flag(assignments, written):
            yield written.value


def _is_flag(assignments: Assignments, literal: syntax.Literal) -> bool:
    """Whether an assigned literal is also compared with its variable. It may then be a flag that is never written."""
    return any(
        isinstance(test, syntax.Comparison)
        and test.right == literal
        and any(alternative is literal for alternative in assignments.alternatives(test.left))
        for test in syntax.walk(assignments.body)
    )
