"""Mistakes in how a mapping uses its lookups, among them any that would let a restricted value out."""

from collections.abc import Iterable

from rowcall.contracts.checks.identifiers import reads_beside_values
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS, LEGAL_ENTITY, built_in, output_keys
from rowcall.contracts.definitions.mapping import AGENTS
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.analysis import FOUND, LOOKUP, Outline, Path
from rowcall.contracts.liquid.filters.custom import UNREPEATABLE
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.mappings.lookups import Lookups
from rowcall.contracts.mappings.mapping import Mapping, is_answer

_KEYS = "lookups"


def check_lookups(mapping: Mapping) -> Mistakes:
    for turn, lookup in enumerate(mapping.lookups):
        at = (_KEYS, lookup.name)
        if lookup.dataset.id == mapping.dataset.id:
            message = f"This mapping writes `{lookup.dataset.id}`, so that dataset cannot load before it."
            yield Mistake((*at, "dataset"), "lookup_cycle", f"{message} Keep the codes in a dataset of their own.")
        for later in (other for other in mapping.lookups.ordered[turn:] if other.is_in(lookup.key_reads)):
            message = f"`{later.name}` is not looked up yet. A key can read only the lookups that stand above it."
            yield Mistake((*at, "key"), "lookup_too_early", message)
        if mapping.agents and any(map(is_answer, lookup.key_reads)):
            message = "Lookups are made before the agents run, so a key has no answers to read."
            yield Mistake((*at, "key"), "enrichment_too_early", message)
        for name in sorted({name for key in lookup.keys for name in key.analysis.everything.filters} & UNREPEATABLE):
            message = f"`{name}` would make another key for each delivery. Build the key from the row."
            yield Mistake((*at, "key"), "unstable_key", message)
    for template in mapping.templates:
        yield from unknown_names(template, mapping.lookups)
        if LOOKUP in template.analysis.assigned:
            message = f"`{LOOKUP}` holds this mapping's lookups. Give your own variable another name."
            yield Mistake(template.place, "reserved_variable", message)
    yield from _leaks(mapping)


def unknown_names(template: Template, lookups: Lookups) -> Mistakes:
    """Find the lookups and the fields that a template reads, but that do not exist."""
    datasets = {lookup.name: lookup.dataset for lookup in lookups}
    for _, name, *keys in sorted(path for path in template.analysis.everything.reads if path[0] == LOOKUP and path[1:]):
        if name not in datasets:
            advice = suggestion(name, datasets) if datasets else f"Declare it under `{_KEYS}`."
            yield Mistake(template.place, "unknown_lookup", f"This mapping has no lookup `{name}`. {advice}")
        elif keys and keys[0] != FOUND and datasets[name].field(keys[0]) is None:
            advice = suggestion(keys[0], (field.name for field in datasets[name].fields))
            message = f"The lookup `{name}` reads {datasets[name].id}, which has no field `{keys[0]}`. {advice}"
            yield Mistake(template.place, "unknown_field", message)


def check_test_records(mapping: Mapping) -> Mistakes:
    """Find the unknown datasets and fields among the records that a mapping's tests give to its lookups."""
    datasets = {lookup.dataset.id: lookup.dataset for lookup in mapping.lookups}
    for index, test in enumerate(mapping.declared.tests):
        for name, records in test.records.items():
            at = ("tests", index, "records", name)
            if name not in datasets:
                yield Mistake(at, "unknown_dataset", f"No lookup reads `{name}`. {suggestion(name, datasets)}")
                continue
            fields = [field.name for field in datasets[name].fields]
            for key in (key for record in records for key in record if key not in fields):
                yield Mistake(at, "unknown_field", f"{name} has no field `{key}`. {suggestion(key, fields)}")


def _leaks(mapping: Mapping) -> Mistakes:
    """Find the places where a restricted value that was looked up would stop being restricted."""

    def refused(at: str, reads: Iterable[Path], goal: str, advice: str) -> Mistakes:
        for lookup, field in mapping.lookups.restricted_in(reads)[:1]:
            message = f"`{field.name}` of {lookup.dataset.id} is restricted, and would reach {goal}. {advice}"
            yield Mistake((at,), "restricted_lookup", message)

    subject_keys = [IDENTIFIERS, *(field.name for field in built_in(LEGAL_ENTITY).fields)]
    writers = (
        ("template_config", mapping.transform, output_keys(mapping.dataset)),
        ("mdm_input_config", mapping.mdm_input, subject_keys),
    )
    for at, renderer, keys in writers:
        is_entity = mapping.writes_entities or renderer is mapping.mdm_input
        if renderer is None:
            continue
        if not renderer.has_outline:
            advice = "Write its keys and brackets as plain text."
            yield from refused(at, renderer.reads(), "a template whose fields cannot be told apart", advice)
            continue
        for key in keys:
            field, reads = mapping.dataset.field(key), renderer.reads_for(key)
            if is_entity and key in (IDENTIFIERS, IDENTIFICATIONS):
                advice = "It may be only the value of an identifier whose type is plain text."
                yield from refused(at, _exposed_by_identifiers(renderer.outline, key), f"`{key}`", advice)
            elif field and field.is_party:
                advice = "It may be only the value of an identifier whose type is plain text."
                for outline in renderer.outline.members(key):
                    exposed = (outline.lineage_of(name).reads for name in outline.keys() if name != IDENTIFIERS)
                    yield from refused(
                        at, _exposed_by_identifiers(outline, IDENTIFIERS).union(*exposed), f"`{key}`", advice
                    )
            elif is_entity or field is None:
                yield from refused(at, reads, f"`{key}`, which cannot be restricted", "Leave it out.")
            elif not field.is_restricted:
                advice = f"Give `{key}` `sensitivity: restricted`, or leave the value out."
                yield from refused(at, reads, f"`{key}`, which is not", advice)
    for enricher in mapping.agents:
        yield from refused(AGENTS, enricher.context.reads(), f"the agent `{enricher.agent.id}`", "Leave it out.")


def _exposed_by_identifiers(outline: Outline, key: str) -> set[Path]:
    """What a list of identifiers reads, apart from values. Those are hidden by their type, if it is known."""
    beside_values = reads_beside_values(outline, key)
    return set(outline.lineage_of(key).reads) if beside_values is None else beside_values
