"""Mistakes in mappings that can be seen without a row. They fail `check`; a load names each row they cost."""

from collections.abc import Iterator

from rowcall.contracts.data.values import to_text
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS, output_keys
from rowcall.contracts.definitions.dataset import RESERVED_COLUMNS
from rowcall.contracts.definitions.model import Finding, Findings
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import suggestion
from rowcall.contracts.identifiers import SPELLINGS
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import ITEM, MESSAGE, Flow, Outline
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.types import conversion

_RECORD, _SUBJECT = ("template_config",), ("mdm_input_config",)
_SOURCE_URI = Flow(frozenset({(MESSAGE, "source_uri")}))


def gotchas(mapping: Mapping) -> Findings:
    if mapping.transform:
        yield from _record_gotchas(mapping, mapping.transform.outline)
    for at, key, outline in _identifier_lists(mapping):
        yield from _identifier_gotchas(at, key, outline)
    for template in mapping.templates:
        unknown = set(template.analysis.unknown)
        if mapping.declared.for_each is None and any(path[0] == ITEM for path in template.analysis.everything.reads):
            unknown.add(ITEM)
        for name in sorted(unknown):
            message = (
                f"`{name}` is never set, so it is always blank. The row's columns are under `msg`, as in `msg.{name}`."
            )
            yield Finding(tuple(template.label.split("/")[:1]), "unknown_variable", message)


def cautions(mapping: Mapping) -> Findings:
    """What works, but probably not as fast or as meant."""
    for template in mapping.templates:
        for obstacle in template.obstacles:
            message = f"This template runs row by row, many times slower, because of {obstacle}."
            yield Finding(tuple(template.label.split("/")[:1]), "row_by_row", message)
    texts = (
        step.text
        for step in syntax.walk(mapping.filter.body if mapping.filter else ())
        if isinstance(step, syntax.Text)
    )
    if {text.strip().lower() for text in texts} & {"true", "false"}:
        yield Finding(
            ("filter_template",), "filter_writes_boolean", "Rows for which this writes `true` or `false` are skipped."
        )
    if mapping.transform is None and not (mapping.writes_entities and mapping.mdm_input):
        yield Finding(_RECORD, "mapping_disabled", "The template's type is null, so every row is filtered.")


def _record_gotchas(mapping: Mapping, outline: Outline) -> Findings:
    dataset, allowed = mapping.dataset, output_keys(mapping.dataset)
    for key in outline.keys():
        if key in allowed:
            continue
        if key in RESERVED_COLUMNS:
            yield Finding(
                _RECORD, "reserved_column", f"`{key}` is a reserved column that Rowcall fills in; do not write it."
            )
        elif key != IDENTIFIERS or not mapping.writes_entities:
            yield Finding(_RECORD, "undeclared_key", f"{dataset.id} has no field `{key}`. {suggestion(key, allowed)}")
    for field in dataset.fields:
        for literal in (literal for member in outline.members(field.name) for literal in member.literals):
            if (
                field.type == "enum"
                and to_text(literal).strip()
                and conversion.literal(literal, field).values.item() is None
            ):
                message = (
                    f"`{field.name}` has no value `{to_text(literal)}`."
                    f" {suggestion(to_text(literal), field.values or [])}"
                )
                yield Finding(_RECORD, "not_in_enum", message)


def _identifier_lists(mapping: Mapping) -> Iterator[tuple[tuple[str], str, Outline]]:
    if mapping.writes_entities and mapping.transform:
        yield _RECORD, IDENTIFICATIONS, mapping.transform.outline
    if mapping.mdm_input:
        yield _SUBJECT, IDENTIFIERS, mapping.mdm_input.outline


def _identifier_objects(outline: Outline, key: str) -> list[Outline]:
    lists = (member.element for member in outline.members(key) if member.element)
    return [Outline(objects=[members]) for element in lists for members in element.objects]


def _identifier_gotchas(at: tuple[str], key: str, outline: Outline) -> Findings:
    (other,) = SPELLINGS.keys() - {key}
    shape = f'"{key}": [{{{", ".join(names[0] for names in SPELLINGS[key])}}}]'
    if other in outline.keys():
        yield Finding(
            at,
            "identifiers_confused",
            f"This template must write {shape}; `{other}` belongs to the other kind of template.",
        )
    elif at == _SUBJECT and outline.objects and key not in outline.keys():
        yield Finding(at, "mdm_identifier_missing", f"This template names no identifier; write {shape}.")
    for identifier in _identifier_objects(outline, key):
        for names, others in zip(SPELLINGS[key], SPELLINGS[other], strict=True):
            places = [place for name in names for place in identifier.members(name)]
            if not places and others[0] in identifier.keys():
                yield Finding(at, "identifiers_confused", f"`{others[0]}` is the spelling in `{other}`; write {shape}.")
            elif not any(place.computed or any(to_text(each).strip() for each in place.literals) for place in places):
                yield Finding(
                    at,
                    "mdm_input_invalid",
                    f"An identifier has no `{names[0]}`, so its rows would be rejected; write {shape}.",
                )


def identifier_kinds(mapping: Mapping, source: Source) -> set[tuple[str, str]] | None:
    """The uri and type of each identifier that a mapping writes; None where rows decide."""
    kinds: set[tuple[str, str]] = set()
    for _, key, outline in _identifier_lists(mapping):
        if not outline.objects or any(member.computed for member in outline.members(key)):
            return None
        for identifier in _identifier_objects(outline, key):
            uris, types = (
                [place for name in names for place in identifier.members(name)] for names in SPELLINGS[key][:2]
            )
            if any(place.computed for place in types) or any(
                flow != _SOURCE_URI for place in uris for flow in place.computed
            ):
                return None
            named = [to_text(uri) for place in uris for uri in (*place.literals, *[source.uri] * len(place.computed))]
            kinds |= {
                (uri.strip(), to_text(kind).strip()) for uri in named for place in types for kind in place.literals
            }
    return kinds


def strangers(pairs: list[tuple[Source, Mapping]]) -> Iterator[tuple[Mapping, bool, Finding]]:
    """Mappings whose subjects can never be an entity that another mapping describes, and whether that is sure."""
    kinds = {
        (source.id, mapping.id): identifier_kinds(mapping, source) for source, mapping in pairs if mapping.has_subject
    }
    if None in kinds.values():
        return
    for source, mapping in pairs:
        reach = set(kinds.get((source.id, mapping.id)) or ())
        own = sorted(reach)
        while more := {kind for linked in kinds.values() if linked and linked & reach for kind in linked} - reach:
            reach |= more
        describing = {
            (there.id, other.id): kinds[there.id, other.id] or set() for there, other in pairs if other.writes_entities
        }
        if (
            mapping.writes_entities
            or not own
            or not describing
            or any(theirs & reach for theirs in describing.values())
        ):
            continue
        (there, other), theirs = max(describing.items(), key=lambda each: each[0][0] == source.id)
        if there == source.id or {part for kind in own for part in kind} & {part for kind in theirs for part in kind}:
            message = (
                f"Its identifiers ({_listed(own)}) can never meet those of `{other}` ({_listed(sorted(theirs))}), so"
                " its"
                " records would land on entities with no name. Write the same uri and type in both."
            )
            yield mapping, there == source.id, Finding(_SUBJECT, "identifiers_never_meet", message)


def _listed(kinds: list[tuple[str, str]]) -> str:
    return ", ".join(f"{kind} at {uri}" for uri, kind in kinds)
