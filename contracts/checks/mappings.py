"""Finds the mistakes in a compiled mapping that would silently lose rows or values. They stop a load."""

from rowcall.contracts.checks.datasets import ID_CHANGES, unknown_field
from rowcall.contracts.checks.identifiers import party_outlines
from rowcall.contracts.checks.lookups import check_lookups, check_test_records
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions import builtin
from rowcall.contracts.definitions.builtin import IDENTIFIERS, LEGAL_ENTITY
from rowcall.contracts.definitions.mapping import EVERY_ELEMENT
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import pointer_parts, suggestion
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.filters.clock import KEEP_TIME_ADVICE
from rowcall.contracts.liquid.filters.custom import UNREPEATABLE
from rowcall.contracts.mappings.mapping import Mapping, is_answer
from rowcall.contracts.parsing.formats import has_time


def check_mapping(mapping: Mapping) -> Mistakes:
    declared, dataset = mapping.declared, mapping.dataset
    if mapping.filter and _always_writes(mapping.filter.body, mapping.filter.body):
        message = (
            "This filter writes something for every row, and so skips them all. Write nothing to keep a row, and"
            " a reason to skip it; `true` and `false` both skip."
        )
        yield Mistake(("filter_template",), "filter_skips_everything", message)
    if mapping.record_type and mapping.writes_entities:
        yield Mistake(("record_type",), "invalid_option", "Entities have no record types; remove this.")
    if builtin.is_keyed_by_subject(dataset) and not (mapping.mdm_input and declared.mdm_input_config.required):
        message = "The owner is the MDM subject, so this mapping needs a required MDM input."
        yield Mistake(("mdm_input_config",), "missing_key", message)
    if declared.parent_key and (declared.for_each is None or mapping.writes_entities):
        yield Mistake(("parent_key",), "invalid_option", "`parent_key` goes with `for_each` into a dataset.")
    if pointer_parts(declared.for_each or "")[:1] == [EVERY_ELEMENT]:
        message = "`for_each` starts at a row, which is an object. Put the key of an array before the `*`."
        yield Mistake(("for_each",), "invalid_value", message)
    names = [field.name for field in dataset.fields]
    for index, name in enumerate(declared.parent_key):
        if name not in names:
            yield unknown_field(("parent_key", index), name, names)
        elif name in (field.name for field in dataset.party_fields):
            yield Mistake(("parent_key", index), "invalid_key", f"`{name}` {ID_CHANGES}")
        elif name in mapping.blankable_fields:
            message = (
                f"`{name}` has `if_invalid: blank`, so a record could lose its parent. Remove that from the field."
            )
            yield Mistake(("parent_key", index), "invalid_option", message)
    yield from _check_if_invalid(mapping)
    yield from check_lookups(mapping) if mapping.lookups else ()
    yield from check_test_records(mapping)
    yield from _unstable_keys(mapping)
    yield from _dropped_times(mapping)
    if mapping.agents:
        from rowcall.contracts.checks.agents import check_agents

        yield from check_agents(mapping)


def _check_if_invalid(mapping: Mapping) -> Mistakes:
    rule, names = mapping.declared.if_invalid, [field.name for field in builtin.built_in(LEGAL_ENTITY).fields]
    if rule != "reject" and not (mapping.has_subject or mapping.dataset.party_fields):
        message = (
            "In a mapping this is for an entity's fields, and this one writes none. Put it on the dataset's field."
        )
        yield Mistake(("if_invalid",), "invalid_option", message)
    elif isinstance(rule, dict):
        for name in (name for name in rule if name not in names):
            message = f"An entity has no field `{name}`. {suggestion(name, names)}"
            yield Mistake(("if_invalid", name), "unknown_field", message)


def _unstable_keys(mapping: Mapping) -> Mistakes:
    """Find keys and identifiers that could differ when the same row is loaded again."""
    keys = [*mapping.dataset.natural_key.fields, *mapping.declared.parent_key, builtin.IDENTIFICATIONS]
    keys += (name for field in mapping.dataset.party_fields for name in field.identified_by or () if name not in keys)
    writers = (
        ("template_config", mapping.transform, keys),
        ("mdm_input_config", mapping.mdm_input, [IDENTIFIERS]),
    )
    flows = [
        (at, name, renderer.outline.lineage_of(name)) for at, renderer, names in writers if renderer for name in names
    ]
    flows += [
        ("template_config", f"{field.name}.{IDENTIFIERS}", outline.lineage_of(IDENTIFIERS))
        for field, outline in party_outlines(mapping)
    ]
    for config, name, lineage in flows:
        if used := sorted(lineage.filters & UNREPEATABLE):
            reason = f"`{used[0]}` feeds `{name}`, so each delivery would make new records."
            yield Mistake((config,), "unstable_key", f"{reason} Build keys from the row, or use `strategy: row`.")
        if mapping.agents and any(map(is_answer, lineage.reads)):
            reason = f"An agent's answer feeds `{name}`, and a model may not say who or what a row is."
            yield Mistake((config,), "unstable_key", f"{reason} Build keys and identifiers from the row.")


def _dropped_times(mapping: Mapping) -> Mistakes:
    for use in mapping.dates_as_timestamps:
        if any(map(has_time, use.formats)):
            loss = f"gives a date alone, so {use.user} midnight and lose the time"
            message = f"`parse_date` (line {use.call.site.line}) {loss}. {KEEP_TIME_ADVICE}."
            yield Mistake(use.template.place, "time_dropped", message)


def _always_writes(body: syntax.Body, whole: syntax.Body) -> bool:
    def is_never_blank(value: syntax.Expression) -> bool:
        if isinstance(value, syntax.Variable) and not value.path:
            steps = [step for step in syntax.walk(whole) if isinstance(step, syntax.Assign) and step.name == value.name]
            return {step.value.value for step in steps if isinstance(step.value, syntax.Literal)} >= {True, False}
        if isinstance(value, syntax.Literal):
            return bool(to_text(value.value).strip())
        return isinstance(value, syntax.Call) and value.name in ("has", "size")

    return any(
        (isinstance(step, syntax.Text) and bool(step.text.strip()))
        or (isinstance(step, syntax.Output) and is_never_blank(step.value))
        or (isinstance(step, syntax.Choice) and all(_always_writes(arm, whole) for _, arm in step.arms))
        for step in body
    )
