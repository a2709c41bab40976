"""Writes the catalog: every definition as Markdown, with the input columns that feed each field."""

import re
from collections.abc import Iterable, Iterator

from rowcall.contracts.columns.values import to_text
from rowcall.contracts.datasets.evolution import type_name
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.interfaces.registry import Interface
from rowcall.contracts.liquid.analysis import FOUND, ITEM, LOOKUP, Path, row_path
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.renderers import Identity, Renderer
from rowcall.contracts.markdown import escaped, table
from rowcall.contracts.workspace.loading import Definitions

_RULES = ("default", "values", "currency", "format", "pattern", "minimum", "maximum", "min_length", "max_length")


def catalog(definitions: Definitions) -> str:
    blocks = ["# Catalog", "## Datasets"]
    blocks += [block for dataset in definitions.tables.values() for block in _dataset(dataset)]
    blocks += ["## Mappings", *(block for mapping in definitions.mappings.values() for block in _mapping(mapping))]
    blocks += ["## Sources", *(block for source in definitions.sources.values() for block in _source(source))]
    if interfaces := definitions.interfaces.all:
        blocks += ["## Interfaces", *(block for interface in interfaces for block in _interface(interface))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(**values: object) -> str:
    return "\n".join(
        f"- {name.replace('_', ' ').capitalize()}: {escaped(value)}" for name, value in values.items() if value
    )


def _dataset(dataset: Dataset) -> Iterator[str]:
    yield f"### {escaped(dataset.id)}"
    yield _bullets(
        title=dataset.title,
        description=dataset.description,
        schema_version=dataset.schema_version,
        key=", ".join(dataset.natural_key.fields) or "file and line",
        record_types=", ".join(dataset.record_types),
        storage=dataset.storage,
        implements=", ".join(entry.label for entry in dataset.implements),
        outputs=", ".join(adapter.name(dataset.id) for adapter in dataset.csv_files if adapter.enabled),
        webhooks=", ".join(webhook.label for webhook in dataset.webhooks if webhook.enabled),
    )
    rows = (
        (field.name, field.column, type_name(field), field.sensitivity, _rules(field), field.description)
        for field in dataset.fields
    )
    yield table(("Field", "Column", "Type", "Sensitivity", "Rules", "Description"), rows)


def _rules(field: Field) -> str:
    given = ((name, getattr(field, name)) for name in _RULES)
    rules = [
        f"{name} {', '.join(value) if isinstance(value, list) else to_text(value)}"
        for name, value in given
        if value is not None
    ]
    rules += ["blank if invalid"] if field.if_invalid == "blank" else []
    return "; ".join(["required", *rules] if field.required else rules)


def _mapping(mapping: Mapping) -> Iterator[str]:
    declared = mapping.declared
    yield f"### {escaped(mapping.id)}"
    yield _bullets(
        name=declared.name,
        description=declared.description,
        writes=mapping.dataset.id,
        template=declared.template_config.type,
        filter=declared.filter_template,
        for_each=declared.for_each,
        columns_read=", ".join(sorted(mapping.columns())),
        agents=", ".join(enricher.agent.id for enricher in mapping.agents),
        entity_fields_blank_if_invalid=", ".join(mapping.blankable_entity_fields),
        row_by_row_because_of=", ".join(obstacle for template in mapping.templates for obstacle in template.obstacles),
        checksum=mapping.checksum,
    )
    lookups = [
        (lookup.name, lookup.dataset.id, _listed(lookup.key_reads), "rejects the row" if lookup.is_required else "nil")
        for lookup in mapping.lookups
    ]
    yield table(("Lookup", "Dataset", "Key fed by", "A miss"), lookups) if lookups else ""
    rows = [*_feeds("", mapping.transform), *_feeds("MDM input: ", mapping.mdm_input)]
    yield table(("Field", "Fed by"), rows) if rows else ""


def _feeds(prefix: str, renderer: Renderer | None) -> Iterator[tuple[str, str]]:
    """Each key that a template writes, with the input columns that it is made from."""
    if isinstance(renderer, Identity):
        yield from ((prefix + key, key) for key in renderer.keys)
    for key in renderer.outline.keys() if renderer else ():
        yield prefix + key, _listed(renderer.outline.lineage_of(key).reads if renderer else ())


def _listed(reads: Iterable[Path]) -> str:
    paths = (path if path[0] in (ITEM, LOOKUP) else row_path(path) for path in reads)
    names = {".".join(part for part in path if part != FOUND) or "the whole row" for path in paths}
    return ", ".join(sorted(names)) or "the template alone"


def _source(source: Source) -> Iterator[str]:
    yield f"### {escaped(source.id)}"
    yield _bullets(
        description=source.description,
        path=", ".join(map(_without_credentials, source.path)),
        uri=source.uri,
        mappings=", ".join(source.mappings),
        mode=source.mode,
        schedule=source.schedule,
        occurred_at=source.occurred_at,
    )
    checks = [
        (check.measure, check.of, ", ".join(f"{key} {bound}" for key, bound in check.bounds.items()), check.otherwise)
        for check in source.checks
    ]
    yield table(("Check", "Of", "Bounds", "Else"), checks) if checks else ""


def _without_credentials(path: str) -> str:
    """A path less its login and its query. Outside a web address, a `?` is a wildcard unless a `=` follows it."""
    query = r"\?.*" if re.match("(?i)https?://", path) else r"\?[^/]*=.*"
    return re.sub(f"(?<=://)[^/]*@|{query}", "", path)


def _interface(interface: Interface) -> Iterator[str]:
    yield f"### {escaped(interface.label)}"
    yield _bullets(
        name=interface.name, description=interface.description, kind=interface.contract_type, digest=interface.digest
    )
    implementations = interface.implementations.values()
    rows = [(one.dataset.id, *pair) for one in implementations for pair in one.entry.fields.items()]
    yield table(("Dataset", "Field", "Taken from"), rows) if rows else ""
